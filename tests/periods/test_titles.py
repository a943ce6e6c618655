import pytest

from cenpois_spatial.periods.period import format_periods
from cenpois_spatial.periods.titles import find_title_periods


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Lung cancer (All Stages^), 2018-2022", "Sorted by Rate"], "2018 to 2022"),
        (["Deaths, January to June 2021", "Updated March 4, 2024"], "January to June 2021"),
        (["deaths_2019"], "2019"),
        (["Cases in 2019, adjusted to the 2000 US standard population"], "2019"),
        (["Deaths, 12 months ending June 2021"], "July 2020 to June 2021"),
        (["Cases, second half of 2019"], "July to December 2019"),
        (["Cases through 2019"], ""),
        (["Deaths in 2015 and 2020"], ""),
    ],
)
def test_period_is_extracted_from_title(lines, expected):
    assert format_periods(find_title_periods(lines)) == expected
