import pytest

from wakeline_broker.contract import Failure


def group(message):
    return Failure("Error", message).group


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("HTTP 503", "HTTP 410"),
        ("HTTP Error 503: no", "HTTP Error 500: no"),
        ("HTTP/1.1 502", "HTTP/1.1 504"),
        ("Request failed with status code 503", "Request failed with status code 410"),
        ("status=503", "status=410"),
        ("500 Server Error for url", "503 Server Error for url"),
        ("503, message=''", "410, message=''"),
        ("upstream returned 503", "upstream returned 410"),
        ("[Errno 111] failed", "[Errno 104] failed"),
        ("returned non-zero exit status 1.", "returned non-zero exit status 137."),
        ("\nthe disk is full", "\nthe card was declined"),
        ("\r\n  \nthe disk is full", "\r\n  \nthe card was declined"),
        ("\n" * 2000 + "the disk is full", "\n" * 2000 + "the card was declined"),
        ("'name'", "'email'"),
        ("no column address_line1", "no column phone_number1"),
        ("cannot reach https://pay.example/a", "cannot reach https://mail.example/a"),
    ],
    ids=lambda message: message.strip(),
)
def test_errors_with_different_causes_are_apart(one, other):
    assert group(one) != group(other)


@pytest.mark.parametrize(
    ("shared", "messages"),
    [
        ("no mailbox <#>.", ["no mailbox <ada@a.example>.", "no mailbox <b.o'b+7@é.co.uk>."]),
        ("HTTP 503 for order #", ["HTTP 503 for order 410", "HTTP 503 for order 7"]),
        ("returned # rows", ["returned 503 rows", "returned 7 rows"]),
        ("bad zip code #", ["bad zip code 10115", "bad zip code 94110"]),
        ("took #s", ["took 3s", "took 1,200.25s"]),
        ("late at #", ["late at 2027-01-02T10:00:00.5+01:00", "late at 2027-01-03 09:00:00"]),
        ("no cus_#", ["no cus_NffrFeUfNV2Hib", "no cus_9s6XKzkNRiz8i3"]),
        ("no job #", ["no job 0194f2aa-7c1e-7abc-8def-0123456789ab", "no job 0xBEEF", "no job 7"]),
        ("# refused", ["10.0.0.1:25 refused", "192.168.1.20:587 refused"]),
        (
            "GET https://a.example/# failed",
            ["GET https://a.example/users/ada?x=y failed", "GET https://u:p@a.example/b failed"],
        ),
        ("a b", ["a\u2028b", "a\x7fb", "a\t\x00 b ", "a\x85b", "a\u202eb", "a b\r\nmore"]),
    ],
)
def test_errors_that_differ_only_in_what_varies_are_together(shared, messages):
    assert set(map(group, messages)) == {f"Error: {shared}"}


@pytest.mark.parametrize("message", ["", "\n", "a " * 5000, "\ud800", "x" * 192 + " y"], ids=len)
def test_a_group_is_one_short_line_that_can_be_copied(message):
    text = Failure("Odd\u2028\tError", message).group
    assert text.isprintable()
    assert text == text.strip()
    assert 0 < len(text) <= 200
