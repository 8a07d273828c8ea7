"""A file of tokens for one test."""

from tests.support.farm import Client, client_variables


class Tokens:
    def __init__(self, site):
        self.path = site.folder / "tokens"
        self.tenon = Client(site.program, client_variables())

    def create(self, name, role, *flags):
        """Returns a file that holds the secret."""
        result = self.tenon.call(
            "token", "create", name, "--role", role, "--tokens", self.path, *flags
        )
        assert result.returncode == 0, result.stderr
        self.path.with_name(name).write_text(result.stdout)
        return self.path.with_name(name)

    def secret(self, name, role, *flags):
        return self.create(name, role, *flags).read_text().strip()

    def revoke(self, name):
        self.tenon.json("token", "--tokens", self.path, "revoke", name)
