"""The calls to Alpaca's paper service, through alpaca-py."""

import os
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import httpx

from qtcore.errors import InputError, require_extra
from qtcore.remote import excerpt
from qtcore.vendors.calls import (
    Blocked,
    Pacer,
    TemporaryFailure,
    VendorError,
    address_of,
    connection_failure,
    transient_refusal,
)
from qtcore.vendors.clients.alpaca import KEYS, open_client

PAPER_ADDRESS = "https://paper-api.alpaca.markets"
LOOPBACK = {"localhost", "127.0.0.1", "::1"}
MOST_LISTED = 500
# The statuses after which no more shares can fill.
FINAL = {"filled", "canceled", "expired", "rejected", "replaced", "done_for_day"}


class OrderState(NamedTuple):
    """An order's state. `filled` is negative for a sale, and `order_id` is Alpaca's own."""

    status: str
    filled: float = 0.0
    price: float = 0.0
    reason: str = ""
    order_id: str = ""

    @property
    def final(self) -> bool:
        return self.status in FINAL


class Holding(NamedTuple):
    shares: float
    price: float


class Declined(VendorError):
    """Alpaca understood a request, and answered no."""

    def __init__(self, status: int, words: str) -> None:
        super().__init__(f"Alpaca refused with HTTP {status}: {words}")
        self.status, self.words = status, words


def paper_address() -> str:
    """Alpaca's paper service, or a stand-in on this machine. No setting leads anywhere else."""
    address = address_of("ALPACA_PAPER", PAPER_ADDRESS).rstrip("/")
    if address != PAPER_ADDRESS and httpx.URL(address).host not in LOOPBACK:
        raise InputError(
            f"PRIMO_ALPACA_PAPER_URL may name only {PAPER_ADDRESS}, or a stand-in on this "
            "machine. Unset it."
        )
    return address


class PaperService:
    """Every call is repeated while it fails transiently."""

    def __init__(self) -> None:
        require_extra("alpaca", "alpaca")
        from alpaca.trading import TradingClient

        address = paper_address()
        self._client = open_client(TradingClient, retries=False, paper=True, url_override=address)
        self._pacer = Pacer(0)

    def equity(self) -> float:
        return float(self._call(self._client.get_account).equity or 0)

    def holdings(self) -> dict[str, Holding]:
        """By Alpaca's symbol."""
        return {
            one.symbol: Holding(
                abs(float(one.qty)) * (-1 if one.side == "short" else 1),
                float(one.current_price or "nan"),
            )
            for one in self._call(self._client.get_all_positions)
        }

    def fractionable(self) -> set[str]:
        from alpaca.trading import AssetStatus, GetAssetsRequest

        request = GetAssetsRequest(status=AssetStatus.ACTIVE)
        assets = self._call(lambda: self._client.get_all_assets(request))
        return {asset.symbol for asset in assets if asset.fractionable}

    def find(self, ids: Collection[str]) -> dict[str, OrderState]:
        """The state of those of our orders that Alpaca has received."""
        from alpaca.trading import GetOrdersRequest, QueryOrderStatus

        if not ids:
            return {}
        request = GetOrdersRequest(status=QueryOrderStatus.ALL, limit=MOST_LISTED)
        listed = self._call(lambda: self._client.get_orders(request))
        found = {o.client_order_id: _outcome(o) for o in listed if o.client_order_id in ids}
        for name in sorted(set(ids) - found.keys()) if len(listed) == MOST_LISTED else []:
            if outcome := self._pacer.call(partial(self._look_up, name)):
                found[name] = outcome
        return found

    def submit(self, name: str, symbol: str, shares: float) -> OrderState:
        """Place a market order for the day. After any doubt it is looked up before it is resent."""
        from alpaca.trading import MarketOrderRequest, OrderSide, TimeInForce

        request = MarketOrderRequest(
            symbol=symbol,
            qty=abs(shares),
            side=OrderSide.BUY if shares > 0 else OrderSide.SELL,
            time_in_force=TimeInForce.DAY,
            client_order_id=name,
        )
        tried = False

        def attempt() -> OrderState:
            nonlocal tried
            if tried and (arrived := self._look_up(name)):
                return arrived
            tried = True
            try:
                return _outcome(_once(lambda: self._client.submit_order(request)))
            except Declined as refusal:
                # A repeated id gets the same status and code as a faulty order.
                return self._look_up(name) or OrderState("rejected", reason=refusal.words)

        return self._pacer.call(attempt)

    def cancel(self, order: OrderState) -> None:
        try:
            self._call(lambda: self._client.cancel_order_by_id(order.order_id))
        except Declined as refusal:
            if refusal.status != httpx.codes.UNPROCESSABLE_ENTITY:  # it has ended meanwhile
                raise

    def _look_up(self, name: str) -> OrderState | None:
        try:
            return _outcome(_once(lambda: self._client.get_order_by_client_id(name)))
        except Declined as refusal:
            if refusal.status != httpx.codes.NOT_FOUND:
                raise
            return None

    def _call(self, request: Callable[[], Any]) -> Any:
        try:
            return self._pacer.call(lambda: _once(request))
        except Declined as refusal:
            if refusal.status == httpx.codes.FORBIDDEN:
                raise _bad_keys(refusal.words) from None
            raise


def _once(request: Callable[[], Any]) -> Any:
    from alpaca.common.exceptions import APIError

    keys = [os.environ[variable].strip() for variable in KEYS]
    try:
        return request()
    except APIError as error:
        words = excerpt(error, keys)
        if error.status_code == httpx.codes.UNAUTHORIZED:
            raise _bad_keys(words) from None
        raise transient_refusal("Alpaca", error.response) or Declined(
            error.status_code, words
        ) from None
    except (ValueError, TypeError):
        raise TemporaryFailure("Alpaca's reply is unreadable.") from None
    except OSError as error:
        raise connection_failure("Alpaca", error, keys) from None


def _bad_keys(words: str) -> Blocked:
    return Blocked(
        f"Alpaca refused the keys ({words}). Set {' and '.join(KEYS)} to a paper account's."
    )


def _outcome(order: Any) -> OrderState:
    filled = float(order.filled_qty or 0) * (-1 if order.side == "sell" else 1)
    return OrderState(
        order.status.value, filled, float(order.filled_avg_price or 0), "", str(order.id)
    )
