"""Input with marks wherever real exports have personal details, and a search for those marks."""

import gzip
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from octdx.pipeline import pieces
from tests.cohorts import cohort

NAME, ID, FILE, MEASUREMENT = "Quennell", "ZXID", "Wolstenholme", "31415.926"
BORN = date(1931, 7, 23)
BIRTH_DATES = [f"{BORN:{style}}" for style in ("%Y-%m-%d", "%d/%m/%Y", "%Y%m%d")]
NEVER_STORED = [NAME, *BIRTH_DATES]
NEVER_LOGGED = [*NEVER_STORED, ID, FILE, MEASUREMENT]
FAILING = ["invalid", "ambiguous", "damaged", "misnamed", "headless", "undecodable", "doubled"]


def found(markers, text):
    """Whatever their case: a header's names are folded."""
    return [marker for marker in markers if marker.lower() in text.lower()]


def plant(root):
    """Writes a programme under a Location, with a cohort `good` that publishes and the FAILING ones, and returns it."""
    scans = cohort(101, seed=3, form="sectors").drop(columns="age")
    scans = scans.assign(person_id=ID + scans.person_id, exam_date="2001-02-03", birth_date=BIRTH_DATES[0])
    scans.insert(0, "surname", NAME)
    bad = scans[:12].astype(object).assign(person_id=[f"{ID}bad{row}" for row in range(12)])
    cells = [
        *((column, NAME) for column in ("eye", "sex", "label", "quality", "exam_date", "birth_date", "rnfl_t_um")),
        ("rnfl_n_um", MEASUREMENT),
        ("axial_length_mm", MEASUREMENT),
        ("quality", BIRTH_DATES[0]),
        ("birth_date", f"{BIRTH_DATES[0]}?"),
    ]
    for row, (column, value) in enumerate(cells):
        bad.loc[row, column] = value
    header, *rows = _csv(scans).splitlines(keepends=True)
    # A comma in a name moves it into the id's column.
    ragged = [f"{NAME},{rows[0]}", f'"{rows[1]}', f"{ID}short,{NAME},{BIRTH_DATES[0]}\n"]
    files = {
        "good/a.csv": "".join([header, *rows[:150], *ragged, _csv(bad).removeprefix(header)]),
        "good/b.parquet": scans[150:].assign(birth_date=BORN).to_parquet(),
        "good/c.docx": NAME,
        "invalid/a.csv": _csv(scans.assign(rnfl_t_um=NAME)),
        "ambiguous/a.csv": _csv(scans.assign(birth_date=BIRTH_DATES[1], exam_date="03/02/2001", eye=1)),
        "damaged/a.parquet": f"PAR1{NAME} {ID} {BIRTH_DATES[0]}",
        "misnamed/a.xlsx": _csv(scans),
        "headless/a.csv": "".join(rows),
        "undecodable/a.csv.gz": gzip.compress(_csv(scans).replace(NAME, f"{NAME}é").encode("latin-1")),
        "doubled/a.csv": _csv(scans.assign(patient_id=NAME)).replace("patient_id", "person_id"),
    }
    for name, content in files.items():
        (root / name.replace("/", f"/{FILE}-")).write(content.encode() if isinstance(content, str) else content)
    cohorts = [f'cohorts.{name} = {{ input = "{name}", model = "model" }}' for name in [*FAILING, "good"]]
    (programme := root / "programme.toml").write("\n".join(['output = "results"', *cohorts]).encode())
    return programme


def contents(folder):
    """Every file under a Location, as text. Tables are decoded as well, since compression could hide a mark."""
    texts = {}
    for path in folder.fs.find(folder.path):
        data = folder.fs.cat_file(path)
        texts[path] = path + data.decode("latin-1")
        if data.startswith(b"PAR1"):
            texts[path] += str(pq.read_table(pa.BufferReader(data)).to_pydict())
        elif data.startswith(b"ARROW1"):
            texts[path] += str(pa.ipc.open_file(data).read_all().to_pydict())
        elif path.endswith(pieces.SUFFIX):
            texts[path] += str(pieces.read_piece(folder / path.removeprefix(f"{folder.path}/"))[1].to_pydict())
        elif not path.endswith(".npz"):  # which holds only numbers
            data.decode()  # a new binary format needs its own branch here
        texts[path] = texts[path].replace(repr(BORN), BIRTH_DATES[0])
    return texts


def assert_output_is_private(folder):
    texts = contents(folder)
    for path, text in texts.items():
        assert found(NEVER_LOGGED if path.endswith(".html") else NEVER_STORED, text) == [], path
    # The search can see: ids and file names belong in the tables.
    for table in ("glaucoma", "rejects"):
        assert found([ID, FILE], texts[f"{folder.path}/tables/{table}/good.parquet"]) == [ID, FILE]


def _csv(frame):
    return frame.to_csv(index=False, lineterminator="\n")
