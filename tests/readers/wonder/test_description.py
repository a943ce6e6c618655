"""The description of a WONDER export's query."""

import cenpois_spatial as cp


def test_description_summarizes_query_filters(write_table):
    query = [
        "States: Wyoming (56); Ohio (39)",
        "Gender: Female",
        "Ten-Year Age Groups: 25-34 years; 35-44 years; 85+ years",
        "ICD-10 113 Cause List: #Intentional self-harm (suicide) (*U03,X60-X84,Y87.0)",
        "MCD - ICD-10 Codes: T40.1 (Heroin)",
        "Year/Month: Mar., 2022; Apr., 2022",
    ]
    file = write_table({"fips": ["56001"], "deaths": 40, "population": 9000}, query=query, show_zeros=False)
    description = cp.read_wonder(file, population=False).attrs["wonder"]["description"]
    assert description == {
        "title": "Deaths from intentional self-harm (suicide), involving heroin, Wyoming and Ohio, "
        "March to April 2022",
        "what": "Deaths from intentional self-harm (suicide), involving heroin (ICD T40.1)",
        "where": "Wyoming and Ohio",
        "when": "March to April 2022",
        "who": "female; ages 25 to 44, 85 and over",
        "source": "CDC WONDER, Underlying Cause of Death, 2018-2023, Single Race, queried on 4 March 2024",
        "hidden": "CDC WONDER hides counts of 1 to 9, and left the zero rows out of the export.",
    }
