from datetime import date

import pandas as pd
import pyarrow as pa

from nudge_core.alerts.messages import load_catalogs, write_messages
from nudge_core.alerts.settings import AlertSettings


def written(locales, behind=None, **settings):
    settings = AlertSettings(**settings)
    ids = [str(number) for number in range(len(locales))]
    alert = {"rule": "fees_paid", "template": "fees_paid", "own_value": 12.0, "peer_amount": None, **(behind or {})}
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


def test_wordings_are_shared_evenly_and_a_new_one_moves_nobody_between_the_old():
    wordings = {"short": {"text": "Fees: {own}."}, "kind": {"action": "Ask us."}}
    two = written(["en"] * 600 + ["pt"], wordings={"en": {"fees_paid": {"short": wordings["short"]}}})
    three = written(["en"] * 600 + ["pt"], wordings={"en": {"fees_paid": wordings}})
    assert three.wording.value_counts().between(160, 240).tolist() == [True] * 3
    assert set(three.wording[:600][three.wording != two.wording]) == {"kind"}
    assert set(two.message[two.wording == "short"]) == {f"Fees: 12. {two.action[0]}"}
    assert two.wording.isna().tolist() == [False] * 600 + [True]


def test_a_message_names_what_is_behind_it_only_where_that_is_known():
    parts = {"text": "Fees.", "subcategory": "On {subcategory}.", "merchants": "At {merchants}.", "action": "Look."}
    for behind, expected in (({"merchants": ["A", "B\nC"]}, "At A and B C."), ({"subcategory": "x_y"}, "On x y.")):
        assert written(["en"], behind, messages={"en": {"fees_paid": parts}}).message[0] == f"Fees. {expected} Look."
