"""The subcommand `cenpois fit`."""

from argparse import Namespace
from collections.abc import Hashable
from contextlib import closing

from cenpois_spatial.cli.arguments import build_file_options
from cenpois_spatial.cli.console import (
    describe_error,
    format_command_message,
    print_diagnostic,
    print_output,
    print_written_files,
)
from cenpois_spatial.errors import DataError, MessagePart, format_values
from cenpois_spatial.outputs.files.file_names import INDEX_FILE, RESULT_FILES
from cenpois_spatial.outputs.labels import format_index_key
from cenpois_spatial.pipeline.job import Job, get_convergence_error
from cenpois_spatial.pipeline.preview import format_preview


def run_command(args: Namespace) -> None:
    """Fit `args.file`, or each of its groups, and write the results to `args.out`."""
    job = Job(build_file_options(args))
    print_output(format_preview(job.plan))
    if job.plan.by:
        _fit_groups(job)
        return
    fit = job.fit()
    # The summary omits the decisions, because the preview has listed them.
    print_output(f"\n{fit.with_notes(decisions={})}\n\nDrawing the map and the report")
    job.write(fit)
    print_written_files(args.out, RESULT_FILES)
    if error := get_convergence_error(fit):
        raise error


def _fit_groups(job: Job) -> None:
    """Fit and write each pending group, then write the index. Raise `DataError` if any group failed."""
    atlas, outcomes = job.start_atlas()
    group_count, pending_count = len(atlas.group_directories), len(atlas.pending_keys)
    skipped_count = group_count - pending_count
    skipped_note = f", {skipped_count:,} already written" if skipped_count else ""
    print_output(f"\n{pending_count:,} groups to fit{skipped_note}")
    failures: dict[Hashable, MessagePart] = {}
    with closing(outcomes):
        for position, (key, error) in enumerate(outcomes, start=1):
            if error is not None:
                failures[key] = describe_error(error)
            status = "failed" if error else atlas.group_directories[key]
            print_output(f"[{position}/{pending_count}] {format_index_key(key)}: {status}")
    if written_count := group_count - len(failures):
        atlas.write_index({key: format_command_message(message) for key, message in failures.items()})
        print_output(f"\nWrote {written_count:,} groups in {atlas.directory}; {INDEX_FILE} lists them")
    if failures:
        first_key, *other_keys = (key for key in atlas.group_directories if key in failures)
        if other_keys:
            labels = format_values(map(format_index_key, other_keys))
            print_diagnostic("warning", f"There is no fit for {labels} either.")
        raise DataError(
            f"There is no fit for {format_index_key(first_key)}. ", failures[first_key], code="group_failed"
        )
