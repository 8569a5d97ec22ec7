import subprocess

from tests.releases.contents import command


def test_git_takes_what_people_write_and_no_traces_or_secrets(workspace):
    private = (".env", ".argilla/x", ".locks/x", "artifacts/report.html", ".x.jsonl.1.partial")
    for name in private:
        (workspace.path / name).parent.mkdir(exist_ok=True)
        (workspace.path / name).touch()
    assert (workspace.path / "tracejury.db").exists()
    git = ["git", "-C", workspace.path]
    subprocess.run([*git, "init", "--quiet"], check=True)
    added = subprocess.check_output([*git, "ls-files", "--others", "--exclude-standard"], text=True)
    tops = {name.partition("/")[0] for name in added.split()}
    assert tops == {".gitignore", ".schemas", ".taplo.toml", "rubrics", "tracejury.toml"}


def test_the_users_own_is_kept_with_a_warning(cli):
    assert cli("init").err == ""
    (cli.workspace.path / ".gitignore").write_text("*.pyc\n")
    assert "/tracejury.db*" in cli("init").err
    assert (cli.workspace.path / ".gitignore").read_text() == "*.pyc\n"


def test_a_backup_has_it(workspace, tmp_path):
    assert command(workspace.path, "backup", tmp_path / "copy")["left_out"] == []
    assert "/tracejury.db*" in (tmp_path / "copy/.gitignore").read_text()
