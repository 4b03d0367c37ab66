"""The cells of a workbook, as programs other than openpyxl store them."""

import datetime
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.io.formats.reading import read_sheet

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATED = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def relationships(**targets):
    entries = (f'<Relationship Id="{kind}" Type="{RELATED}/{kind}" Target="{part}"/>' for kind, part in targets.items())
    return f"<Relationships>{''.join(entries)}</Relationships>"


def workbook(path, rows, strings=""):
    """Write the least that is a workbook, with no styles."""
    sheet = '<sheet name="data" r:id="worksheet"/>'
    parts = {
        "_rels/.rels": relationships(officeDocument="xl/book.xml"),
        "xl/_rels/book.xml.rels": relationships(worksheet="/xl/data.xml", sharedStrings="strings.xml"),
        "xl/book.xml": f'<workbook xmlns="{MAIN}" xmlns:r="{RELATED}"><sheets>{sheet}</sheets></workbook>',
        "xl/data.xml": f'<worksheet xmlns="{MAIN}"><sheetData>{rows}</sheetData></worksheet>',
        "xl/strings.xml": f'<sst xmlns="{MAIN}">{strings}</sst>',
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path


def test_text_is_joined_from_its_pieces_without_its_pronunciation(tmp_path):
    pieces = "<r><t>東</t></r><r><t>京</t></r><rPh><t>とうきょう</t></rPh>"
    strings = f"<si>{pieces}</si><si><t>a_x005F_x000D_b_x000A_c</t></si>"
    cells = f'<c t="s"><v>0</v></c><c t="inlineStr"><is>{pieces}</is></c><c t="s"><v>1</v></c>'
    sheet = read_sheet(workbook(tmp_path / "t.xlsx", f"<row>{cells}</row>", strings))
    assert sheet.rows == [["東京", "東京", "a_x000D_b\nc"]]


def test_rows_and_cells_keep_their_places(tmp_path):
    rows = (
        '<row r="2"><c r="B2"><v>1</v></c><c t="b"><v>1</v></c></row>'
        '<row><c t="e"><v>#N/A</v></c><c t="str"><f>A1</f><v/></c><c><f>1/4</f><v>2.5E-1</v></c><c r="Z3"/></row>'
    )
    sheet = read_sheet(workbook(tmp_path / "t.xlsx", rows))
    assert sheet.rows == [["", "", ""], ["", "1", "True"], ["#N/A", "", "0.25"]]
    assert sheet.kinds == {2: "number"}
    assert sheet.notes == []


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_dates_are_told_by_their_format_and_a_chart_is_no_worksheet(tmp_path, epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append([datetime.date(2024, 2, 1), datetime.datetime(2024, 2, 1, 9, 30), datetime.time(9, 30), 45323])
    book.create_chartsheet(index=0).add_chart(BarChart())
    book.save(tmp_path / "t.xlsx")
    assert read_sheet(tmp_path / "t.xlsx").rows == [["2024-02-01", "2024-02-01 09:30:00", "09:30:00", "45323"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('<row><c t="s"><v>7</v></c></row>', "cannot be read"),
        ("<row><c><v>1</c></row>", "cannot be read"),
        ('<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>', "too large"),
    ],
)
def test_a_damaged_or_vast_worksheet_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"t.xlsx.*{message}"):
        read_sheet(workbook(tmp_path / "t.xlsx", rows))
