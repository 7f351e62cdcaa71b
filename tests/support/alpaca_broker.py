"""A stand-in for Alpaca's paper service on loopback, which keeps its rules and has bad moments."""

import json
import uuid
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import pandas as pd

from qtcore import Clock

ANY_ID = str(uuid.UUID(int=1))


class Refused(Exception):
    pass


@dataclass
class Brokerage:
    """Market orders fill at the open, `slippage` worse. `now` gives the time.

    `mishaps` has, by symbol, what befalls each order's first arrivals: "throttle", "lose" (it never
    arrives), "hang" (it arrives, and the reply never does) or "504" (likewise). Orders for a symbol
    in `partial` fill by half, and those for one in `barred` are rejected.
    """

    prices: pd.DataFrame
    now: object
    cash: float = 100_000.0
    slippage: float = 0.0
    positions: dict = field(default_factory=dict)
    orders: dict = field(default_factory=dict)
    mishaps: dict = field(default_factory=dict)
    partial: set = field(default_factory=set)
    barred: set = field(default_factory=set)
    whole_only: set = field(default_factory=set)
    quotes: dict = field(default_factory=dict)
    arrivals: Counter = field(default_factory=Counter)
    refusals: list = field(default_factory=list)

    def answer(self, method, path, query, body):
        """The status and the body, or None for no reply."""
        self._trade()
        if (method, path) == ("POST", "/v2/orders"):
            return self._receive(body)
        if method == "DELETE":
            order = next(one for one in self.orders.values() if path.endswith(one["id"]))
            if order["status"] == "filled":
                return 422, {"code": 42210000, "message": "order is already filled"}
            order["status"] = "canceled"
            return 204, None
        if path == "/v2/orders:by_client_order_id":
            order = self.orders.get(query["client_order_id"])
            return (200, order) if order else (404, {"code": 40410000, "message": "not found"})
        return 200, {
            "/v2/orders": lambda: list(self.orders.values())[::-1][: int(query["limit"])],
            "/v2/positions": lambda: [self._position(s) for s, n in self.positions.items() if n],
            "/v2/assets": lambda: list(map(self._asset, self.prices["ticker"].unique())),
            "/v2/account": lambda: (
                {"id": ANY_ID, "account_number": "PA1", "status": "ACTIVE"}
                | {"equity": str(self.cash), "cash": str(self.cash)}
            ),
        }[path]()

    @property
    def received(self):
        """The id, side and size of each order, in the order of their arrival."""
        return [(name, one["side"], one["qty"]) for name, one in self.orders.items()]

    def _receive(self, body):
        name = body["client_order_id"]
        mishap = dict(enumerate(self.mishaps.get(body["symbol"], []))).get(self.arrivals[name])
        self.arrivals[name] += 1
        if mishap in ("throttle", "lose"):
            return (429, {"message": "too many requests"}) if mishap == "throttle" else None
        if name in self.orders:
            return 422, {"code": 40010001, "message": "client_order_id must be unique"}
        try:
            self._check(body)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return 403, {"code": 40310000, "message": str(refusal)}
        times = dict.fromkeys(["created_at", "updated_at", "submitted_at"], self.now().isoformat())
        self.orders[name] = (body | times) | {
            "id": str(uuid.UUID(int=len(self.orders) + 2)),
            "qty": str(body["qty"]),
            "filled_qty": "0",
            "status": "accepted",
            "order_class": "simple",
            "extended_hours": False,
        }
        return {"hang": None, "504": (504, {})}.get(mishap, (200, self.orders[name]))

    def _check(self, order):
        assert (order["type"], order["time_in_force"]) == ("market", "day")
        symbol, size = order["symbol"], _signed(order)
        held = self.positions.get(symbol, 0)
        after = round(held + size, 9)
        if symbol in self.barred:
            raise Refused("asset is not tradable")
        if held * after < 0:
            raise Refused("insufficient qty available for order")
        if size % 1 and (after < 0 or symbol in self.whole_only):
            raise Refused("fractional orders cannot be placed")
        waiting = [one for one in self.orders.values() if one["status"] == "accepted"]
        needed = sum(max(_signed(one), 0) * self._last(one["symbol"]) for one in [*waiting, order])
        # Some margin, as an open can lie above the last close. A pending sale frees nothing.
        if size > 0 and needed > self.cash + 5_000:
            raise Refused("insufficient buying power")

    def _trade(self):
        clock, now = Clock(), self.now()
        for order in self.orders.values():
            if order["status"] not in ("accepted", "partially_filled"):
                continue
            session = clock.first_session_to_close([pd.Timestamp(order["created_at"])])
            if order["status"] == "accepted" and now >= clock.opens(session)[0]:
                symbol, size = order["symbol"], _signed(order)
                size = float(int(size / 2)) if symbol in self.partial else size
                bar = self.prices[self.prices["date"] == session[0]].set_index("ticker").loc[symbol]
                price = bar["open"] * (1 + self.slippage * (1 if size > 0 else -1))
                self.positions[symbol] = round(self.positions.get(symbol, 0) + size, 9)
                self.cash -= size * price
                order["status"] = "partially_filled" if symbol in self.partial else "filled"
                order |= {"filled_qty": str(abs(size)), "filled_avg_price": str(price)}
            if order["status"] == "partially_filled" and now >= clock.closes(session)[0]:
                order["status"] = "expired"

    def _last(self, symbol):
        today = self.now().tz_localize(None).normalize()
        own = self.prices[(self.prices["ticker"] == symbol) & (self.prices["date"] < today)]
        return self.quotes.get(symbol, own["close"].iloc[-1] if len(own) else 1.0)

    def _position(self, symbol):
        size = self.positions[symbol]
        return {
            **{
                "asset_id": ANY_ID,
                "symbol": symbol,
                "exchange": "NYSE",
                "asset_class": "us_equity",
            },
            **{"qty": str(size), "side": "long" if size > 0 else "short", "cost_basis": "1"},
            **{"avg_entry_price": "1", "current_price": str(self._last(symbol))},
        }

    def _asset(self, symbol):
        return dict.fromkeys(["tradable", "marginable", "shortable", "easy_to_borrow"], True) | {
            **{"id": ANY_ID, "class": "us_equity", "exchange": "NYSE", "status": "active"},
            **{"symbol": symbol, "fractionable": symbol not in self.whole_only},
        }


def _signed(order):
    return float(order["qty"]) * (1 if order["side"] == "buy" else -1)


class Handler(BaseHTTPRequestHandler):
    """Serves the `brokerage` of its server. It withholds a reply until the client gives up."""

    def do_GET(self):
        address, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(size)) if size else None
        reply = 401, {"message": f"{self.headers['APCA-API-SECRET-KEY']} is unauthorized"}
        if self.headers["APCA-API-SECRET-KEY"] == self.server.key:
            query = dict(parse_qsl(address.query))
            reply = self.server.brokerage.answer(self.command, address.path, query, body)
        if reply is None:
            self.rfile.read(self.server.hangs)
            return
        text = b"" if reply[1] is None else json.dumps(reply[1]).encode()
        self.send_response(reply[0])
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
