"""The description of the selected rows: what was counted, where, when and for whom."""

from cenpois_spatial.demography.strata import is_demographic_column
from cenpois_spatial.errors import format_values
from cenpois_spatial.geography.states import parse_state_codes
from cenpois_spatial.periods.columns import find_time_columns
from cenpois_spatial.pipeline.plan import Plan
from cenpois_spatial.readers.wonder.description import describe_export
from cenpois_spatial.schema.roles import ColumnRole, has_role

# A longer selection is left out of the title.
_MAX_TITLE_SELECTION_LENGTH = 40


def describe_selection(plan: Plan) -> dict[str, str]:
    """Return the keys of `describe_export`, and `file`, as far as they are known for the selected rows."""
    counts, options = plan.counts, plan.options
    states = parse_state_codes(options.states) if options.states else None
    description = describe_export(counts.export, states) if counts.export else {}
    if plan.period:
        description = _replace_topic(description, "when", plan.period)
    for name in plan.by:
        if (topic := _classify_column(plan, name)) != "what":  # Each group's label states it.
            description = _replace_topic(description, topic, "")
    for selections, prefix in [(options.where, ""), (options.without, "excluding ")]:
        for name, values in selections.items():
            description = _add_selection(
                description, _classify_column(plan, name), prefix + format_values(values, 4)
            )
    if options.title:
        description["title"] = options.title
    return {key: text for key, text in {"file": counts.name, **description}.items() if text}


def _classify_column(plan: Plan, name: str) -> str:
    """Return the topic that the column `name` describes: "when", "who", "where" or "what"."""
    column = plan.counts.find_column(name) or name
    if column in find_time_columns(plan.counts.table).values() or name == plan.spec.time:
        return "when"
    if is_demographic_column(column) or column == plan.age:
        return "who"
    return "where" if column == plan.counts.area or has_role(column, ColumnRole.AREA_ATTRIBUTE) else "what"


def _replace_topic(description: dict[str, str], topic: str, text: str) -> dict[str, str]:
    """Return `description` with `text` for `topic`, in its title too."""
    changes = {topic: text}
    if "title" in description and description.get(topic):
        changes["title"] = description["title"].replace(
            f", {description[topic]}", f", {text}" if text else ""
        )
    return description | changes


def _add_selection(description: dict[str, str], topic: str, selection: str) -> dict[str, str]:
    """Return `description`, narrowed by `selection`. Selected times and areas need no text."""
    if topic == "when":
        return description
    if topic == "where":
        return _replace_topic(description, topic, "")
    # Without a publisher's text for the events, the selection goes under "who", which the title shows.
    topic = topic if topic in description else "who"
    previous = description.get(topic, "").removeprefix("all residents")
    changes = {topic: f"{previous}; {selection}" if previous else selection}
    if "title" in description and len(selection) <= _MAX_TITLE_SELECTION_LENGTH:
        changes["title"] = f"{description['title']}, {selection}"
    return description | changes
