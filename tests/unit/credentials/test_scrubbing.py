"""A secret is taken out of a stream wherever the stream is cut."""

import base64
import gzip
import io
import json
import zlib
from itertools import pairwise
from urllib.parse import quote

import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shellguard.credentials.answers import ScrubbedAnswer, UnreadableAnswerError, readable_codings
from shellguard.credentials.scrubbing import Scrubber, disguises_of
from shellguard.policy.rules.requests import HttpRequest

SECRET, FAKE = "dummy/dummy+dumb=", "placeholder012345"
DISGUISES = disguises_of(SECRET, FAKE)
TEXTS = st.lists(st.sampled_from([SECRET, SECRET[:6], SECRET[:-1], "d", "\n", "é"])).map(lambda parts: "".join(parts))


def pieces(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


def request(**headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return HttpRequest(method="GET", host="api.test", port=443, path="/", headers=headers)


def passed(headers, parts, *, asked=None, disguises=DISGUISES, trailers=()):
    answer = ScrubbedAnswer(asked or request(), disguises, lambda data: None, lambda: None)
    events = [h11.Response(status_code=200, headers=headers), *map(h11.Data, parts), h11.EndOfMessage(headers=trailers)]
    head, *body, end = (each for event in events for each in answer.answered(event))
    return dict([*head.headers, *end.headers]), b"".join(each.data for each in body)


@given(TEXTS, st.lists(st.integers(0, 999)))
def test_the_result_does_not_depend_on_the_cuts(text, cuts):
    scrubber = Scrubber(DISGUISES)
    scrubbed = b"".join(map(scrubber.feed, pieces(text.encode(), cuts))) + scrubber.flush()
    assert scrubbed == text.replace(SECRET, FAKE).encode()


@given(TEXTS, TEXTS, st.lists(st.integers(0, 999)))
def test_nor_when_it_is_compressed_in_several_members(first, second, cuts):
    packed = gzip.compress(first.encode()) + gzip.compress(second.encode())
    headers = [("Content-Encoding", "gzip"), ("Content-Length", str(len(packed)))]
    headers, body = passed(headers, pieces(packed, cuts), asked=request(accept_encoding="gzip, br"))
    assert gzip.decompress(body) == (first + second).replace(SECRET, FAKE).encode()
    assert b"content-length" not in headers


def test_only_the_start_of_a_secret_is_held_back():
    scrubber = Scrubber(DISGUISES)
    assert [scrubber.feed(each) for each in (b"data: 1\n\n", b"a dum", b"b one")] == [
        b"data: 1\n\n",
        b"a ",
        b"dumb one",
    ]


@pytest.mark.parametrize(
    "spelt",
    [quote(SECRET, safe=""), quote(SECRET), quote(SECRET, safe="").lower(), json.dumps(SECRET).replace("/", r"\/")],
)
def test_other_spellings(spelt):
    assert Scrubber(DISGUISES).whole(spelt.encode()).strip(b'"') == FAKE.encode()


@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_base64(before):
    scrubbed = base64.b64decode(Scrubber(DISGUISES).whole(base64.b64encode(f"{before}{SECRET} and more".encode())))
    assert FAKE[1:-1].encode() in scrubbed and scrubbed.endswith(b" and more")


def test_the_length_is_kept_only_if_it_cannot_change():
    headers = [("Content-Length", "3")]
    assert b"content-length" in passed(headers, [b"abc"], disguises=disguises_of("a" * 20, "b" * 20))[0]
    assert b"content-length" not in passed(headers, [b"abc"], disguises=disguises_of("a" * 20, "b" * 21))[0]


def test_headers_and_trailers():
    headers, _ = passed([("Location", f"/?{SECRET}")], [], trailers=[("X-Token", SECRET)])
    assert headers == {b"location": f"/?{FAKE}".encode(), b"x-token": FAKE.encode()}


def test_a_password_that_is_a_word_does_not_spoil_a_download():
    disguises = disguises_of("test", "")
    assert passed([("Content-Type", "application/x-tar")], [b"a test"], disguises=disguises)[1] == b"a test"
    assert passed([("Content-Type", "application/json")], [b"a test"], disguises=disguises)[1] == b"a ****"


@pytest.mark.parametrize("coding", ["identity, gzip", "identity,\tgzip", "GZIP\t,identity"])
def test_a_coding_is_found_whatever_white_space_surrounds_it(coding):
    asked = request(accept_encoding="br,\tgzip")
    _, body = passed([("Content-Encoding", coding)], [gzip.compress(SECRET.encode() * 3)], asked=asked)
    assert gzip.decompress(body) == FAKE.encode() * 3


def gzip_named(name):
    with gzip.GzipFile(name, "wb", fileobj=(packed := io.BytesIO()), mtime=0) as file:
        file.write(b"text")
    return packed.getvalue()


@given(st.lists(st.integers(0, 999)))
def test_a_secret_in_gzips_own_header_is_withheld(cuts):
    headers, secret = [("Content-Encoding", "gzip")], "dummy-in-a-file-name"
    disguises, harmless = disguises_of(secret, FAKE), gzip_named(secret[:-1])
    with pytest.raises(UnreadableAnswerError):
        passed(headers, pieces(gzip_named(secret), cuts), disguises=disguises)
    for sent in (harmless, harmless[:15]):  # the second ends in what could be the secret's start
        assert passed(headers, pieces(sent, cuts), disguises=disguises)[1] == sent


def test_a_little_that_unpacks_to_a_lot_passes_in_pieces():
    answer = ScrubbedAnswer(request(accept_encoding="deflate"), DISGUISES, lambda data: None, lambda: None)
    list(answer.answered(h11.Response(status_code=200, headers=[("Content-Encoding", "deflate")])))
    parts = [each.data for each in answer.answered(h11.Data(zlib.compress(bytes(10 << 20))))]
    assert max(map(len, parts)) < 1 << 17 and zlib.decompressobj().decompress(b"".join(parts)) == bytes(10 << 20)


@pytest.mark.parametrize("coding", ["br", "gzip, gzip", "gzip"])
def test_what_cannot_be_read_is_refused(coding):
    with pytest.raises(UnreadableAnswerError):
        passed([("Content-Encoding", coding)], [b"not compressed"])


def test_only_a_coding_that_can_be_read_is_offered():
    offers = ["gzip, br, zstd", "br", "gzip;q=0", "GZIP; q=0.5"]
    assert [readable_codings(request(accept_encoding=each)) for each in offers] == [
        "gzip",
        "identity",
        "identity",
        "gzip",
    ]
    assert readable_codings(request(accept_encoding="gzip", range="bytes=5-")) == "identity"
