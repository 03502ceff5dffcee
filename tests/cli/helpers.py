from skda._cli import main

COLUMNS = ["--label", "y", "--domain", "site"]
FAST_OPTIONS = ["--methods", "PoolSVM", "--jobs", "1"]


def write_file(content, name="data.csv"):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def get_error_message(capsys, *argv):
    assert main(argv) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("skda: error: ")
    return line
