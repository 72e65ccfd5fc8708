"""No message or reproducing command holds the broker's password. Nothing here connects."""

import kombu
import pytest
from in_process import exit_status

from plait.testkit.engines.celery.broker import Broker
from plait.testkit.options import without_password


@pytest.mark.parametrize("password", ["a;b", "a@b", "a:b", "a b", "a|b&c=d", "ü+", "100%"])
def test_both_clients_read_the_same_password(password):
    broker = Broker(f"redis://me:{password}@127.0.0.1:1/2")
    assert broker.redis.connection_pool.connection_kwargs["password"] == password
    assert kombu.Connection(broker.url).password == password
    assert broker.safe(f"refused '{password}' at {broker.url}").count("***") == 2


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("--broker=redis://me:se/sa@me@hub:1", "--broker=redis://me:***@hub:1"),
        ("redis://sesame@hub", "redis://***@hub"),
        ("redis://a@b:sesame@hub", "redis://***@hub"),
        ("rediss://hub?ssl_password=sesame", "rediss://hub?ssl_password=***"),
        ("redis://hub:1/2", "redis://hub:1/2"),
    ],
)
def test_commands_leave_it_out(given, shown):
    assert without_password(given) == shown


@pytest.mark.parametrize(
    "command",
    [
        "worker URL",
        "worker --broker URL;URL",
        "test URL",
        "test cases.json URL",
        "test cases.json --node URL",
        "atk node -b cpu -h URL task -c cases.json",
        "atk task --brokr=URL",
    ],
)
def test_a_url_in_the_wrong_place_is_not_quoted(command, capsys):
    assert exit_status(*command.replace("URL", "redis://:sesame@127.0.0.1:1").split()) == 2
    output, errors = capsys.readouterr()
    assert "--broker" in errors and "sesame" not in output + errors
