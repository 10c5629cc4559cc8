"""The tutorial's steps on Kafka print what it shows."""

from tests.command import ROOT
from tests.docs.pages import assert_shows, blocks


def test_the_tutorial_teaches_sends_and_corrects(site, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = blocks("docs/tutorial.md")
    offline, teach, send, explain, correct = (block for block in page if block.output)
    (corrected,) = (block for block in page if block.language == "json")

    def run(block):
        result = site.cli(*block.arguments)
        assert result.status == 0, result.err
        assert_shows(block.output, result.out.replace(f"{site.prefix}.", "sin."))

    def send_and_expect(shown):
        before = len(site.records("predictions"))
        run(send)
        site.until(lambda: len(site.records("predictions")) >= before + shown.count("\n"))
        lines = (record.value.decode() for record in site.records("predictions")[before:])
        assert_shows(shown, "\n".join(sorted(lines)))

    site.worker(model="builtin")
    run(teach)
    send_and_expect(offline.output)
    site.settle()
    run(explain)
    run(correct)
    send_and_expect(corrected.text)
