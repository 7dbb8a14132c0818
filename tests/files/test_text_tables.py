import numpy as np
import pytest

from flemme_pc import io

POINTS = [[0.5, -1.25, 665187.522], [1234.75, 2.5, 3.125], [-4.0, 5.5, 6.0]]


def table(row, header="", decimal=".", end="\n"):
    rows = [row.format(*(str(v).replace(".", decimal) for v in p), i=i) for i, p in enumerate(POINTS)]
    return header + end.join(rows) + end


SAVED = {
    "spaces": table("{} {} {}"),
    "aligned": table("  {}\t\t{}   \t{} "),
    "no last newline": table("{},{},{}").rstrip(),
    "bom and crlf": table("{},{},{}", "\ufeffX,Y,Z\r\n", end="\r\n"),
    "old mac": table("{},{},{}", end="\r"),
    "comma and space": table("{}, {}, {}", "x, y, z\n"),
    "column order": table("{2},wall #1,{0},{1}", "z,label,x,y\n"),
    "semicolons": table("{};{};{}", "sep=;\nx;y;z\n", decimal=","),
    "decimal comma, spaces": table("{} {} {}", decimal=","),
    "decimal comma, tabs": table("{}\t{}\t{}", "x\ty\tz\n", decimal=","),
    "decimal comma, quoted": table('"{}","{}","{}"', '"x","y","z"\n', decimal=","),
    "title and blank rows": table("{},{},{},\n,,,\n", "Scan 3 of 12,,,\n\nx,y,z,\n"),
    "units": table("{i} {} {} {}", "id X (m) Y (m) Z (m)\n"),
    "row of units": table("{},{},{}", "x,y,z\nm,m,m\n"),
    "survey": table("P{i},{1},{0},{2}", "Point,Northing,Easting,Elevation\n"),
    "height beside z": table("9,{},{},{}", "height,x,y,z\n"),
    "paraview": table("7,{},{},{}", '"Temp","Points:0","Points:1","Points:2"\n'),
    "cloudcompare": table("{} {} {} 7", "//X Y Z Scalar field\n3\n"),
    "savetxt header": table("{2},{1},{0}", "# z y x\n"),
    "remarks": table("{} {} {} # seen\n# 1 2 3", "# the x and y and z of a wall\n"),
    "remark under the header": table("9,{},{},{}", "t,x,y,z\n# x and y in metres\n"),
    "commented-out row": table("a,{},{},{}\n#b,1,2,3", "name,x,y,z\n"),
    "pandas index": table("{i},{},{},{}", ",x,y,z\n"),
    "pandas unnamed": table("{i},{},{},{}", ",0,1,2\n"),
    "pandas unnamed, tabs": table("{i}\t{}\t{}\t{}", "\t0\t1\t2\n"),
    "pandas NaN": table("{i},{},{},{}", ",x,y,z\n") + "3,,,\n",
    "empty labels": table("{},{},{},", "x,y,z,label\n"),
    "other names": table("{},{},{}", "a,b,c\n"),
    "scans of a pts": table("1\n{} {} {} -7 1 2 3"),
    "a label of two lines": table('{},{},{},"a\nb"', "x,y,z,label\n"),
    "inch marks": table('{},{},{},5" pipe', "x,y,z,label\n"),
    "typographic minus": table("{} {} {}").replace("-", "−"),
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_read_as_people_save_them(form, tmp_path):
    path = tmp_path / "Scan 1.CSV"
    path.write_bytes(SAVED[form].encode())
    points = io.read_points(path)
    assert points.dtype == np.float64
    assert points.tolist() == POINTS


REFUSED = [
    ("1 2 3\n4 5\n", "line 2 has 2 values"),
    ("1 2 3 9\n4 5 6\n", "line 2 has 3 values"),
    ("1 2\n4 5 6\n", "three numbers a line"),
    ("1,2,oops\n4,5,6\n", "line 1 has 'oops'"),
    ("#DIV/0!,2,3\n4,5,6\n", "line 1 has '#DIV/0!'"),
    ("x,y,z\n1,2,\n", "line 2 has ''"),
    ("x,y,z\n", "no points"),
    ("id,x,y\n1,2,3\n", "named x, y and z, got id, x, y"),
    ("# t x y\n1 2 3\n", "named x, y and z, got t, x, y"),
    ("x,y,z,x\n1,2,3,4\n", "one column each"),
    ("a,b,c,d\n1,2,3,4\n", "named x, y and z, got a, b, c, d"),
    ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns .* first row has 6"),
    ('"x" "y" "z"\n"1" 0.5 0.5 0.5\n', "names 3 columns .* first row has 4"),
    ("1,234\t5\t6\n", "'1,234' on line 1 may mark decimals or thousands"),
    ("1.234;5,5;6\n", "decimals or thousands"),
    ("1.000;5;6\n7;8;9\n1,5;2;3\n", "'1,5' on line 3 may mark"),
    ("1,5;2;3\n7;8;9\n1.000;5;6\n", "'1,5' on line 1 may mark"),
    ("665\u00a0187,5\t2,5\t3\n".encode().decode("latin-1"), "may mark thousands or end a number"),
    ("1,234.5;5;6\n7;8;9\n", "line 1 has '1,234.5'"),
    (table("{i},{},{},{}"), "first column counts the rows"),
    (table("{},{},{}", "0,1,2\n"), "pandas' column numbers"),
    (("0.5 " * 100 + "\n") * 3, "3 rows of 100 values"),
    ("name,x,y,z\na,1,2,3\nTotal,1,2,3\n", "summary"),
    ("2\n1 2 3\n", "declares 2 points, but the file holds 1"),
    ("nan nan nan\n", "every point is NaN"),
    ("1 2 3\n".encode("utf-16").decode("latin-1"), "UTF-16"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED)
def test_damaged_and_ambiguous_tables_name_the_cause(text, cause, tmp_path):
    path = tmp_path / "cloud.txt"
    path.write_bytes(text.encode("latin-1"))
    with pytest.raises(ValueError, match=rf"cloud\.txt: .*{cause}"):
        io.read_points(path)


@pytest.mark.parametrize("form", SAVED)
def test_where_a_block_of_lines_ends_makes_no_difference(form, tmp_path, monkeypatch):
    monkeypatch.setattr("flemme_pc.io.table._BLOCK_CHARACTERS", 1)
    test_tables_read_as_people_save_them(form, tmp_path)


@pytest.mark.parametrize(("text", "cause"), REFUSED)
def test_nor_does_it_to_an_error(text, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("flemme_pc.io.table._BLOCK_CHARACTERS", 1)
    test_damaged_and_ambiguous_tables_name_the_cause(text, cause, tmp_path)
