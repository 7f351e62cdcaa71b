"""The HTTP service: decisions, reports and news scores."""

from primoserve.app import create_app
from primoserve.runs import DataFiles
from primoserve.server import serve

__all__ = ["DataFiles", "create_app", "serve"]
