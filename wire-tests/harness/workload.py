"""Work for the tests of crashes. Each round has a number, and leaves it in all that it stores."""

import itertools

from e2b import Volume

from harness.images import stored_names
from harness.pausing import connect, create_volume, has_no_orphans, use_volumes_of


class Workload:
    """Pauses a sandbox, makes a snapshot of it and writes a volume's file, again and again."""

    def __init__(self):
        self.sandbox_id = None
        self.numbers = itertools.count(1)
        self.acknowledged = {}

    def run_round(self, gateway):
        number = next(self.numbers)
        sandbox = connect(gateway, self.sandbox_id)
        sandbox.run_code(
            f"x = {number}\nfor name in 'ab': open(name, 'w').write(f'{{x}} ' * 50_000)"
        )
        sandbox.create_snapshot("latest")
        self.acknowledged["snapshot"] = number
        sandbox.pause()
        self.acknowledged["sandbox"] = number
        self.volume(gateway).write_file("file", f"{number} " * 50_000, force=True)
        self.acknowledged["volume"] = number

    def begin(self, gateway):
        self.sandbox_id = gateway.create("base").sandbox_id
        create_volume(gateway, "data")
        self.run_round(gateway)

    def volume(self, gateway):
        use_volumes_of(gateway)
        [found] = Volume.list(**gateway.options)
        return Volume.connect(found.volume_id, **gateway.options)

    def check(self, gateway, state_dir):
        """Checks that each thing is whole, and is from the last acknowledged round or the next."""
        texts = {"volume": self.volume(gateway).read_file("file")}
        with gateway.create("latest") as copy:
            for name, sandbox in {
                "snapshot": copy,
                "sandbox": connect(gateway, self.sandbox_id),
            }.items():
                texts[name] = sandbox.files.read("a")
                assert (
                    sandbox.files.read("b")
                    == texts[name]
                    == f"{sandbox.run_code('x').text} " * 50_000
                )
        for name, text in texts.items():
            number = int(text.split()[0])
            assert (text == f"{number} " * 50_000, number >= self.acknowledged[name]) == (
                True,
                True,
            ), name
        assert (has_no_orphans(state_dir), len(stored_names(state_dir, "tmp"))) == (True, 1)
