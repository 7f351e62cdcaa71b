"""Public files on GitHub."""

from collections.abc import Sequence
from urllib.parse import quote

import httpx

from qtcore.vendors.calls import Service, VendorError


class GitHub(Service):
    name = "GitHub"
    address = "https://raw.githubusercontent.com"
    variable = "GITHUB"
    needs_key = False

    def file(self, repositories: Sequence[str], path: str) -> bytes:
        """A file of the first repository that has it. `path` begins with a branch or commit."""

        def content(response: httpx.Response) -> bytes | None:
            return response.content if response.is_success else None

        for repository in repositories:
            if (found := self.get(quote(f"/{repository}/{path}"), content)) is not None:
                return found
        raise VendorError(f"GitHub does not serve {path} from {' or '.join(repositories)}.")
