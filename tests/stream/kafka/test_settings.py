import pytest

from physiostream.model.errors import UserError
from physiostream.stream.kafka.settings import Kafka


def test_a_listeners_name_before_an_address_is_left_out():
    assert Kafka("PLAINTEXT://one:9092, INTERNAL://two:9092").broker == "one:9092,two:9092"


def test_an_address_that_asks_for_tls_never_connects_without_it():
    with pytest.raises(UserError, match="says SSL"):
        Kafka("SSL://one:9093")
