from datetime import date

import pandas as pd
import pyarrow as pa

from nudge_core.alerts.messages import load_catalogs, write_messages
from nudge_core.alerts.settings import AlertSettings


def written(locales, **settings):
    settings = AlertSettings(**settings)
    ids = [str(number) for number in range(len(locales))]
    alert = {"rule": "fees_paid", "template": "fees_paid", "own_value": 12.0, "peer_amount": None}
    fired = pa.Table.from_pylist([{"customer_id": who, **alert} for who in ids])
    customers = pd.DataFrame({"customer_id": ids, "locale": locales})
    return write_messages(fired, customers, load_catalogs(settings, []), settings, date(2025, 6, 1)).to_pandas()


def test_a_countrys_templates_are_its_own_and_the_language_fills_the_gaps():
    messages = {
        "pt_BR": {"fees_paid": {"action": "Brasil."}},
        "pt-PT": {"fees_paid": {"action": "Portugal."}},
        "pt": {"fees_paid": {"text": "Tarifas.", "action": "Todos."}},
    }
    found = written(["pt_BR", "pt-PT", "pt_AO", "pt", None], messages=messages, locale="pt_BR")
    assert found.message.tolist() == [f"Tarifas. {x}." for x in ("Brasil", "Portugal", "Todos", "Brasil", "Brasil")]
