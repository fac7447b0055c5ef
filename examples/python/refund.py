"""Refunds an order once, however often it is killed. Needs Python 3.11.

    REINS_RUN_URL=... CRASH=1 python3 refund.py   # dies between the payment and its result
    REINS_RUN_URL=... python3 refund.py           # finds the payment, and does not repeat it
"""

import os
import signal
from pathlib import Path

from reins import Run

payments = Path("payments.txt")  # stands for the payment service


def pay(order, key):
    with payments.open("a") as file:
        file.write(f"{key} {order['amount']}\n")
    if os.environ.get("CRASH"):
        os.kill(os.getpid(), signal.SIGKILL)
    return {"paid": order["amount"]}


def find_payment(order, key):
    return {"paid": order["amount"]} if payments.exists() and key in payments.read_text() else None


def look_up(order_id, key):
    print("looking up order", order_id, flush=True)
    return {"id": order_id, "amount": 40}


run = Run(os.environ["REINS_RUN_URL"])
if not run.state["stopped"]:
    order = run.step("look_up", 4711, look_up, effect="read")
    receipt = run.step("refund", order, pay, read_back=find_payment)
    run.state = run.end(receipt)
print(run.state["reason"], run.state.get("output"))
