"""Direct access to the members of a saved fit's zip archive."""

import zipfile


def read_members(path):
    """Return the bytes of each member, by name."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def replace_in_json(source_path, output_path, old_text, new_text):
    """Copy an archive, replacing `old_text` in its `fit.json`. Return `output_path`."""
    members = read_members(source_path)
    assert old_text.encode() in members["fit.json"]
    members["fit.json"] = members["fit.json"].replace(old_text.encode(), new_text.encode())
    with zipfile.ZipFile(output_path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return output_path
