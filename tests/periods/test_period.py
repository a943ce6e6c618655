from datetime import date, timedelta

from hypothesis import given
from hypothesis import strategies as st

from cenpois_spatial.periods.parser import parse_period_option
from cenpois_spatial.periods.period import Period, format_periods


@given(st.dates(date(1950, 1, 1), date(2060, 1, 1)), st.integers(2, 800))
def test_formatted_period_round_trips(start, day_count):
    periods = [Period(start, start + timedelta(day_count))]
    assert parse_period_option(format_periods(periods)) == periods
