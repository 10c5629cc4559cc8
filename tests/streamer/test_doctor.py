"""`doctor` and `topics print` where there is no broker."""

import shlex

from streamer.processes import free_port
from tests.command import ROOT, cli


def test_doctor_goes_on_after_a_failed_check(tmp_path):
    (tmp_path / "file").touch()
    wrong = {"SIN_BROKER": f"127.0.0.1:{free_port()}", "SIN_HOME": tmp_path / "file" / "home"}
    result = cli("doctor", "--json", "--model", tmp_path / "nowhere", **wrong)
    assert result.refused("SIN_HOME", "also fix model, broker")
    (report,) = result.rows
    statuses = [check["status"] for check in report["checks"]]
    assert (report["ok"], statuses) == (False, ["fix", "ok", "fix", "fix", "skipped", "skipped"])


def test_doctor_reports_a_bad_setting():
    result = cli("doctor", SIN_SHOTS="many")
    assert result.refused("SIN_SHOTS")
    assert result.out.split()[:2] == ["fix", "settings"]


def test_the_script_creates_our_topics_and_only_reads_the_users():
    login = {"SIN_SASL_USERNAME": "a b", "SIN_SASL_PASSWORD": "hush"}
    mine = {"SIN_SECURITY_PROTOCOL": "SASL_SSL", "SIN_ITEMS_FROM": "tickets", **login}
    script = cli("topics", "print", "--replication", 3, **mine).out
    commands = [shlex.split(line) for line in script.splitlines() if line.startswith("kafka-")]
    creating = [words for words in commands if words[0] == "kafka-topics.sh"]
    assert [words[words.index("--replication-factor") + 1] for words in creating] == ["3"] * 10
    (theirs,) = (words for words in commands if "tickets" in words)
    assert theirs[5:] == ["User:a b", "--operation", "Read", "--topic", "tickets", "$@"]
    assert "hush" not in script


def test_the_manual_lists_the_acls_that_are_printed():
    lines = (ROOT / "docs/guides/kafka.md").read_text().splitlines()
    for acl in cli("topics", "print", "--json").rows[0]["acls"]:
        (row,) = (line for line in lines if line.startswith("|") and f"`{acl['name']}`" in line)
        listed = row.replace(",", " ").split("|", 2)[2].replace("|", " ").split()
        assert sorted(listed) == sorted(acl["operations"])
