import asyncio
import json
from urllib.parse import urlsplit

import aiohttp
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from physiostream.stream.client import Client
from physiostream.stream.messages.chunk import encode_json
from physiostream.stream.messages.records import Event, Label
from physiostream.web.gateway.limits import GatewayLimits
from physiostream.web.gateway.routes import Gateway
from physiostream.web.gateway.server import serve
from support.gateway import gateway, take_messages, take_records, with_http
from support.processes import run, worker
from support.signals import chunk, simulated

pytestmark = pytest.mark.broker
GOOD = {"index": 0, "rate": 100, "unit": "uV", "channels": ["Cz"], "samples": [[1.0, 2.0]]}
APP = "https://app.example.org"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@with_http
async def test_a_token_opens_its_stream_alone_until_it_expires_or_is_revoked(kafka, http):
    early = run("token", "bed-1", kafka=kafka).stdout.strip()
    with gateway(kafka, "--tokens") as served, Client(kafka) as client:

        async def status(stream, token):
            headers = bearer(token) if token else {}
            return (await http.post(served.url(stream, "eeg"), json=GOOD, headers=headers)).status

        second, brief = client.token("bed-1"), client.token("bed-1", seconds=3)
        tried = [("bed-1", each) for each in (brief, early, second, None, early[:-1])]
        assert [await status(*each) for each in tried] == [204, 204, 204, 401, 401]
        assert await status("bed-10", early) == 403
        expiring = await http.ws_connect(served.url("bed-1", "socket"), params={"token": brief})
        listening = await http.get(served.url("bed-1", "labels"), params={"token": early})
        run("token", "bed-1", "--revoke", early, kafka=kafka)
        await listening.read()
        assert [await status("bed-1", each) for each in (early, second)] == [401, 204]
        assert [each.type async for each in expiring] == [aiohttp.WSMsgType.TEXT]
        assert expiring.close_code == 1008 and await status("bed-1", brief) == 401
        listening = await http.get(served.url("bed-1", "labels"), params={"token": second})
        client.forget("bed-1")
        await listening.read()
        assert (
            "nothing was revoked"
            in run("token", "bed-1", "--revoke", kafka=kafka, check=False).stderr
        )

        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(served.address).port)
        writer.write(f"GET /v1/streams/bed 1/labels?token={second} HTTP/1.1\r\n\r\n".encode())
        assert b" 400 " in await reader.read()
        assert not any(token in served.log for token in (early, second, brief))


@with_http
async def test_any_address_but_loopback_needs_tokens(kafka, http):
    with serve(kafka, host="0.0.0.0") as address:
        url = f"http://127.0.0.1:{urlsplit(address).port}/v1/streams/bed/eeg"
        assert (await http.post(url, json=GOOD)).status == 401


@with_http
async def test_other_sites_are_refused_unless_they_are_listed(kafka, http):
    with gateway(kafka, "--origin", f"{APP}:443/") as served:
        url = served.url("bed", "eeg")
        for headers in (
            {"Origin": f"{APP}.evil.test"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Host": "rebound.test"},
        ):
            refused = await http.post(url, json=GOOD, headers=headers)
            assert refused.status == 403 and "Access-Control-Allow-Origin" not in refused.headers
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await http.ws_connect(served.url("bed", "socket"), headers=headers)
        for method in ("OPTIONS", "POST"):
            answer = await http.request(method, url, json=GOOD, headers={"Origin": APP})
            assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (204, APP)


@with_http
async def test_the_openapi_description_is_that_of_the_real_server(kafka, http):
    with worker(kafka, "--partitions", 1), gateway(kafka, "--tokens") as served:
        spec = await (await http.get(f"{served.address}/openapi.json")).json()
        validate(spec)
        schemas = spec["components"]["schemas"]

        def check(value, schema):
            Draft202012Validator(schema | {"components": spec["components"]}).validate(value)

        with Client(kafka) as client:
            tokens = [bearer(client.token("bed")), bearer(client.token("other")), {}]
        walk = json.loads(encode_json(chunk("activity", simulated("activity", 10))))
        bodies = {"eeg": GOOD, "accel": walk, "sensor-logger": {"payload": []}}
        check(walk, schemas["Chunk"])
        socket = await http.ws_connect(served.url("bed", "socket"), headers=tokens[0])
        labels = await http.get(served.url("bed", "labels"), headers=tokens[0])
        for path, operations in spec["paths"].items():
            ((method, operation),) = operations.items()
            url, good = served.address + path.format(stream="bed"), bodies.get(path.split("/")[-1])
            for headers, body in [*((each, good) for each in tokens), (tokens[0], good and [1])]:
                async with http.request(method, url, json=body, headers=headers) as answer:
                    described = operation["responses"][str(answer.status)]
                    if "$ref" in described:
                        check(await answer.json(), schemas["Refusal"])
                    elif answer.status != 204:
                        assert answer.content_type in described["content"]
        check((await take_records(labels, 1))[0][0], schemas["Label"])
        for body in (GOOD, [1]):
            await socket.send_json(body)
        messages = await take_messages(socket, "cursor label event ack error", 10)
        assert len({each["type"] for each in messages}) == 5
        for message in messages:
            check(message, schemas["SocketMessage"])
    for kind in (Label, Event):
        assert set(schemas[kind.__name__]["properties"]) == set(kind.__struct_fields__)
    routes = Gateway(None, None, None, (), GatewayLimits()).application().router.resources()
    files = {"/", "/motion.js", "/openapi.json"}
    assert {each.canonical for each in routes} == {*spec["paths"], *files}
