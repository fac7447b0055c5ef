// Refunds an order once, however often it is killed. Run it with Node.js 22.18 or later, or with tsx.
//
//   REINS_RUN_URL=... CRASH=1 node refund.mts   # dies between the payment and its result
//   REINS_RUN_URL=... node refund.mts           # finds the payment, and does not repeat it
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { Run } from "./reins.mts";

type Order = { id: number; amount: number };

const payments = "payments.txt"; // stands for the payment service

function pay(order: Order, key: string) {
  appendFileSync(payments, `${key} ${order.amount}\n`);
  if (process.env.CRASH) process.kill(process.pid, "SIGKILL");
  return { paid: order.amount };
}

function findPayment(order: Order, key: string) {
  return existsSync(payments) && readFileSync(payments, "utf8").includes(key) ? { paid: order.amount } : undefined;
}

function lookUp(id: number): Order {
  console.log("looking up order", id);
  return { id, amount: 40 };
}

const run = new Run(process.env.REINS_RUN_URL!);
let state = await run.start();
if (!state.stopped) {
  const order = await run.step("look_up", 4711, lookUp, { effect: "read" });
  const receipt = await run.step("refund", order, pay, { readBack: findPayment });
  state = await run.end(receipt);
}
console.log(state.reason, JSON.stringify(state.output));
