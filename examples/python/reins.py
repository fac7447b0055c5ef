"""A client of the Reins step API, in the standard library alone. Copy it into your project."""

import json
import time
import urllib.error
import urllib.request
import uuid
from datetime import datetime, timezone


class Stopped(Exception):
    """The run is halted, or waits for a person. Start it again once they have acted."""


class StepFailed(Exception):
    """A call failed or was refused. Its text is meant for the model."""


class Run:
    """One start of a run. Use it from one thread, or give concurrent steps keys of their own."""

    def __init__(self, url):
        self.url, self.session, self.count = url, uuid.uuid4().hex, 0
        self.state = self.post("start")

    def post(self, operation, **body):
        data = json.dumps({"session": self.session, **body}).encode()
        request = urllib.request.Request(f"{self.url}/{operation}", data, {"Content-Type": "application/json"})
        for tries in range(1, 9):  # every request is safe to send again
            try:
                with urllib.request.urlopen(request, timeout=60) as response:
                    return json.load(response)
            except urllib.error.HTTPError as error:
                if error.code not in (502, 503, 504) or tries == 8:
                    raise RuntimeError(f"{operation}: {error.read().decode()}") from None
            except OSError:
                if tries == 8:
                    raise
            time.sleep(0.1 * 2**tries)

    def step(self, name, args, call, effect="write", read_back=None, key=None, **options):
        """Returns call(args, idempotency_key), or on a replay what it returned before.

        read_back(args, idempotency_key) returns the result of a call that took effect, and else None.
        """
        if key is None:
            self.count += 1
            key = str(self.count)
        while True:
            v = self.post("begin", key=key, name=name, args=args, effect=effect, read_back=bool(read_back), **options)
            if v["verdict"] == "run":
                v = self.post("finish", key=key, attempt=v["attempt"], **attempt(call, args, v))
            elif v["verdict"] == "in_doubt" and read_back:
                result = read_back(args, v["idempotency_key"])
                v = self.post("resolve", key=key, done=result is not None, result=result)
            elif v["verdict"] == "in_doubt":
                raise Stopped(f"nobody knows whether {name} took effect: see reins resolve")

            if v["verdict"] == "recorded" and "error" not in v:
                return v["result"]
            if v["verdict"] in ("recorded", "refused"):
                raise StepFailed(v.get("error", v)["message"])
            if v["verdict"] in ("halted", "parked"):
                raise Stopped(f"{v['reason']}: {v['message']}")
            if v.get("reason") in ("too_early", "in_flight"):
                time.sleep(1)

    def end(self, output):
        return self.post("end", output=output)


def attempt(call, args, verdict):
    try:
        if datetime.now(timezone.utc) >= datetime.fromisoformat(verdict["deadline"]):
            raise TimeoutError("the deadline passed before the call was made")
        return {"result": call(args, verdict["idempotency_key"])}
    except Exception as error:
        # Only StepFailed says for certain that nothing happened.
        return {"error": {"message": str(error), "transient": not isinstance(error, StepFailed)}}
