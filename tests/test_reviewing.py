"""Filling at a precision, and reviewing fills and doubts in a sheet."""

import math

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import QUIET, labelled
from hypothesis import given
from hypothesis import strategies as st
from reading_helpers import read

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.cli import main
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.ranking.precision import least_probability, record_of

SIZE = 4000
TEAMS = ["red", "=SUM(A1)", "007", "东京"]


def truth():
    """The team follows the town, closely in one half of the towns and loosely in the other. Few have a badge."""
    random = np.random.default_rng(0)
    towns = random.integers(8, size=SIZE)
    follows = random.random(SIZE) < np.where(towns < 4, 0.99, 0.6)
    columns = {
        "id": [f"p{row}" for row in range(SIZE)],
        "town": [f"town {town}" for town in towns],
        "county": [f"county {town // 2}" for town in towns],
        "team": np.array(TEAMS)[np.where(follows, towns % 4, random.integers(4, size=SIZE))],
        "badge": np.where(np.arange(SIZE) % 40 == 1, np.array(["gold", "tin"])[towns % 2], None),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def table():
    frame = truth()
    frame.loc[::4, "team"] = None
    frame.loc[1, "county"] = "cuonty 0" if frame["county"][1] == "county 0" else frame["county"][1].replace("ou", "uo")
    return frame


@pytest.fixture(scope="module")
def model(table):
    return eav.fit(read(table=table), epochs=5, **QUIET).refit()


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 9)), min_size=20, max_size=90), st.sampled_from([0.5, 0.8])
)
def test_the_threshold_is_the_lowest_that_reaches_the_precision(fills, precision):
    probabilities, are_right = np.array([p / 20 for p, _ in fills]), np.array([luck > 0 for _, luck in fills])
    reaching = [
        least
        for least in probabilities
        if (taken := probabilities >= least).sum() >= 20 and are_right[taken].sum() / (taken.sum() + 1) >= precision
    ]
    assert least_probability(record_of(probabilities, are_right), precision) == min(reaching, default=math.inf)


def test_fills_are_as_precise_as_asked(model, table, tmp_path):
    counts = []
    for precision in (0.8, 0.95):
        filled = model.fill_table(table, precision=precision, quiet=True)
        is_fill = table["team"].isna() & filled["team"].notna()
        assert (filled["team"] == truth()["team"])[is_fill].mean() >= precision - 0.03
        counts.append(is_fill.sum())
        assert len(model.complete(precision=precision, relations="team", quiet=True)) == counts[-1]
    assert counts[0] > 800
    assert 350 < counts[1] < 650
    assert filled["badge"].equals(table["badge"])
    assert "badge: filled 0 of 3,900 blanks. Left 3,900: too few gaps were held out" in filled.attrs["account"]
    model.save(tmp_path / "model")
    assert eav.load(tmp_path / "model").fill_table(table, precision=0.95, quiet=True).equals(filled)
    with pytest.raises(InputError, match="precision"):
        model.complete(precision=95)


def sheet_of(path):
    return pd.read_excel(path, dtype=str, keep_default_na=False)


def decide(path, decisions):
    """Type decisions into the rows of some cells, and save the workbook as a spreadsheet would."""
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.rows
    names = [cell.value for cell in header]
    for row in rows:
        row[names.index("decision")].value = decisions.get(row[names.index("cell")].value)
    book.save(path)


def test_a_sheet_lists_fills_and_doubts_the_least_sure_first(model, table, tmp_path):
    table[:200].to_csv(tmp_path / "table.csv", index=False)
    filled = model.fill_table(
        tmp_path / "table.csv", relations=["team", "county"], review=tmp_path / "r.xlsx", quiet=True
    )
    sheet = sheet_of(tmp_path / "r.xlsx")
    assert sheet["probability"].astype(float).is_monotonic_increasing
    fills = sheet[sheet["kind"] == "fill"]
    assert len(fills) == filled.attrs["blanks"]["team"]["filled"] > 40
    assert (fills["cell"] == [f"D{int(row[1:]) + 2}" for row in fills["row"]]).all()
    assert set(fills["value"]) == set(TEAMS)
    assert fills["reason"].str.contains("town|county").mean() > 0.9
    assert fills["runner-up"].str.contains(r"\(0\.\d\d\)").all()
    assert "[" not in filled["predicted"][0]
    doubt = sheet.set_index("cell").loc["C3"]
    assert (doubt["kind"], doubt["now"], doubt["value"]) == ("doubt", table["county"][1], truth()["county"][1])
    cells = openpyxl.load_workbook(tmp_path / "r.xlsx").active.rows
    assert "f" not in {cell.data_type for row in cells for cell in row}
    with pytest.raises(InputError, match="is the table"):
        model.fill_table(tmp_path / "table.csv", review=tmp_path / "table.csv", overwrite=True)


def test_the_commands_read_a_sheet_back_and_hold_to_it(model, table, tmp_path):
    def run(*arguments):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    model.save(folder := tmp_path / "model")
    table[:40].to_csv(given := tmp_path / "table.csv", index=False)
    options = ["--table", given, "-p", "0", "--relation", "team", "--relation", "county", "--overwrite"]
    run("complete", folder, *options, "--review", sheet := tmp_path / "review.xlsx", "-o", tmp_path / "first.csv")
    offered = sheet_of(sheet).set_index("cell")["value"]
    other = next(team for team in ("red", "东京") if team != offered["D10"])
    decide(sheet, {"D2": "Accept ", "D6": "REJECT", "D10": other.upper(), "D14": "new: green", "C3": "accept"})
    assert "2 accepted, 1 rejected, 2 corrected" in run("update", folder, "--review", sheet).stderr

    updated = eav.load(folder)
    known = labelled(updated.training)
    assert {("p0", "team", offered["D2"]), ("p8", "team", other), ("p12", "team", "green")} <= known
    assert {fact for fact in known if fact[:2] == ("p1", "county")} == {("p1", "county", truth()["county"][1])}
    assert offered["D6"] not in updated.refit().predict("p4", "team")["tail"].tolist()
    assert offered["D6"] not in updated.complete(0, entities="p4", quiet=True)["tail"].tolist()
    run("complete", folder, *options, "--why", "--review", sheet, "-o", tmp_path / "second.csv")
    second = pd.read_csv(tmp_path / "second.csv", dtype=str)
    assert second["team"][[8, 12]].tolist() == [other, "green"]
    assert str(second["team"][4]).lstrip("'") != offered["D6"]
    assert "[" in second["predicted"][16]
    assert not {"D2", "D10", "D14", "C3"} & set(sheet_of(sheet)["cell"])
    forgetful = updated.without_facts([("p12", "team", "green")])
    forgetful.save(tmp_path / "forgetful")
    assert "green" not in (tmp_path / "forgetful" / "model.json").read_text("utf-8")


def test_decisions_follow_rows_that_have_no_key_in_any_order(model, table, tmp_path):
    rows = table[:40].drop(columns="id").drop_duplicates()
    first = model.fill_table(rows, relations="team", review=tmp_path / "review.csv", quiet=True)
    sheet = pd.read_csv(tmp_path / "review.csv", dtype=str, keep_default_na=False)
    sheet.loc[sheet["kind"] == "fill", "decision"] = "reject"
    sheet[::-1].iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "saved.csv", sep=";", index=False)
    again = model.with_review(tmp_path / "saved.csv", quiet=True).fill_table(rows[::-1], relations="team", quiet=True)
    assert again.attrs["blanks"]["team"]["rejected"] == first.attrs["blanks"]["team"]["filled"] > 3
    assert again["team"].equals(rows["team"][::-1])


def test_a_doubt_that_is_rejected_is_not_raised_again(model, table, tmp_path):
    model.fill_table(table[:9], relations="county", review=tmp_path / "review.xlsx", quiet=True)
    decide(tmp_path / "review.xlsx", {"C3": "reject"})
    assert "p1" in model.doubts(5, relations="county")["head"].tolist()
    assert "p1" not in model.with_review(tmp_path / "review.xlsx", quiet=True).doubts(5)["head"].tolist()


def test_a_slip_in_a_decision_changes_nothing(model, table, tmp_path):
    model.fill_table(table[:9], relations="team", review=tmp_path / "review.xlsx", quiet=True)
    decide(tmp_path / "review.xlsx", {"D2": "acept"})
    with pytest.raises(InputError, match=r"line \d: .*'acept'.*write 'new: acept'. Nothing was changed"):
        model.with_review(tmp_path / "review.xlsx")
    with pytest.raises(InputError, match="Unknown value of 'team' '7'"):
        model.with_review(sheet_of(tmp_path / "review.xlsx").assign(value="7", decision="accept"))
    with pytest.raises(InputError, match="is no review sheet"):
        model.with_review(table)


def test_a_table_that_is_still_blank_does_not_undo_a_review(model, table, tmp_path):
    model.fill_table(table[:9], relations="team", review=tmp_path / "review.xlsx", quiet=True)
    decide(tmp_path / "review.xlsx", {"D2": "new: green"})
    updated = model.with_review(tmp_path / "review.xlsx", quiet=True).with_table(table[:9], quiet=True)
    assert ("p0", "team", "green") in labelled(updated.training)
    assert updated.fill_table(table[:9], relations="team", quiet=True)["predicted"][0] == "team: green (1.00)"
