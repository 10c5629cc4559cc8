"""Blobs, tracking links, slips of spelling and broken markup."""

import base64
import copy
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sin.data.markup import visible_text

BYTES = random.Random(0).randbytes(240)
TOKEN = base64.urlsafe_b64encode(BYTES).decode()
NOISE = [
    f"![screenshot](data:image/png;base64,{base64.b64encode(BYTES).decode()})",
    base64.encodebytes(BYTES[:228]).decode(),
    BYTES.hex(),
    BYTES.hex(" "),
    BYTES.hex(" ", 2),
    f"https://links.example.com/ls/click?upn={TOKEN}&utm_source=mail",
]


@pytest.mark.parametrize("noise", NOISE, ids=range(len(NOISE)))
def test_noise_is_left_out(text_model, noise):
    assert text_model.text_encoder.denoised(f"My parcel is late {noise}") == "My parcel is late"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("https://example.com/chairs?q=oak&utm_medium=mail", "https://example.com/chairs?q=oak"),
        (f"https://example.com/invoices/{TOKEN}/pay", "https://example.com/invoices/pay"),
        ("My delvery is late aain,\nsend my mnoey", "My delivery is late again,\nsend my money"),
    ],
)
def test_what_is_meant_stays(text_model, text, left):
    assert text_model.text_encoder.denoised(text) == left


@pytest.mark.parametrize(
    "text",
    [
        "The MZ-V8P1T0B gives error 0x80070057 since the outage",
        "HttpClientHandler_ServerCertificateCustomValidationCallback throws in async linq",
        "See /usr/lib/x86_64-linux-gnu/libssl/engines/afalg and ask Mnoey",
        "Can I reuse the brine to braise overcooked parsley?",
        "Sizes 10 12 14 16 18 20 22 24 26 are sold out",
        TOKEN,
    ],
    ids=range(6),
)
def test_codes_names_and_jargon_are_unchanged(text_model, text):
    assert text_model.text_encoder.denoised(text) == text


@given(st.lists(st.sampled_from([*NOISE, "mnoey", "4a", "https://a.b/", "?", "(", " ", "\n"])))
def test_denoising_twice_changes_no_more(text_model, pieces):
    once = text_model.text_encoder.denoised(" ".join(pieces))
    assert text_model.text_encoder.denoised(once) == once


def test_another_language_in_a_known_script_is_noticed(text_model):
    encoder = text_model.text_encoder
    assert encoder.knows_language(["My parcel has still not arrived"] * 10)
    assert not copy.deepcopy(encoder).knows_language(["Mein Paket ist nicht angekommen"] * 10)


@pytest.mark.parametrize("tag", ["<script src=x>", "<style>", "<!-- note", "<template>"])
def test_an_unclosed_tag_hides_nothing(tag):
    assert visible_text(f"<div> needs </div>, and {tag} breaks my page").endswith("breaks my page")


def test_a_page_of_many_tags_is_read_to_its_end():
    rows, code = "<tr><td>a</td><td>b</td></tr>" * 1500, f"<script>{'i<j;' * 5000}</script>"
    words = visible_text(f"<table>{rows}</table>{code}<p>Refund</p>").split()
    assert words == ["a", "b"] * 1500 + ["Refund"]
