// The server renders every view. This script holds the token, fetches the view
// that the address names, keeps it fresh, and posts actions to the HTTP API.

const $ = (selector, within = document) => within.querySelector(selector);

// Only the server's own views may become markup.
const views = window.trustedTypes?.createPolicy("views", { createHTML: (html) => html }) ?? { createHTML: (html) => html };

function request(path, options) {
  const headers = {
    Authorization: "Bearer " + localStorage.getItem("token"),
    "Reins-Zone": Intl.DateTimeFormat().resolvedOptions().timeZone,
  };
  return fetch(path, { ...options, headers });
}

// Loading views.

const patience = 20_000;
let loading, timer;

// load shows the view of the present address, and reports whether it did.
async function load() {
  loading?.abort();
  clearTimeout(timer);
  if (!localStorage.getItem("token")) return askForToken("");
  const { signal } = (loading = new AbortController());
  const limited = AbortSignal.any([signal, AbortSignal.timeout(patience)]);
  const answer = await request("/view" + location.pathname + location.search, { signal: limited }).catch(() => null);
  const html = await answer?.text().catch(() => "");
  if (signal.aborted) return;
  if (answer?.status === 401) return askForToken("That token is not accepted. It may be revoked, or from an earlier start of the server.");
  const view = $("#view", new DOMParser().parseFromString(views.createHTML(html ?? ""), "text/html"));
  const seconds = view ? Number(view.dataset.refresh) : 2;
  if (seconds) timer = setTimeout(() => document.hidden || load(), 1000 * seconds);
  $("#offline").hidden = Boolean(view);
  if (!view) return;
  morph($("#view"), view);
  $("#sign-in").hidden = true;
  document.title = `${$(".pip") ? `(${$(".pip").textContent}) ` : ""}${view.dataset.title} · Reins`;
  return true;
}

// morph makes a node like another in place, so that focus, selection and scrolling survive.
function morph(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = wanted.nodeValue);
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  // A form's field hides the property of the same name, and one is named "children".
  const ids = new Set([...wanted.childNodes].map((child) => child.id));
  for (const child of [...node.childNodes]) {
    if (child.id && !ids.has(child.id)) child.remove();
  }
  const kept = new Set();
  let next = node.firstChild;
  for (const child of [...wanted.childNodes]) {
    let match = next;
    while (match && !(match.nodeName === child.nodeName && match.id === child.id)) {
      match = child.nodeType === Node.ELEMENT_NODE && (child.id || !match.id) ? match.nextSibling : null;
    }
    if (match) {
      morph(match, child);
      next = match.nextSibling;
    }
    kept.add(match ?? node.insertBefore(child, next));
  }
  for (const child of [...node.childNodes]) {
    if (!kept.has(child)) child.remove();
  }
}

// go moves to an address. With stay it is the same place, seen differently.
async function go(address, stay) {
  history[stay ? "replaceState" : "pushState"](null, "", address);
  if (!(await load())) return;
  if (!stay) {
    scrollTo(0, 0);
    $("main").focus({ preventScroll: true });
  }
  arrive();
}

function arrive() {
  resetFields();
  $(".entry.open")?.scrollIntoView({ block: "nearest" });
}

// resetFields shows the server's values in the fields that nobody is editing.
function resetFields() {
  for (const form of document.querySelectorAll("form[data-query]")) {
    const field = document.activeElement;
    const settled = field.type === "range" && !typing; // once reset, it follows a live run again
    if (field.form !== form || settled) form.reset();
  }
}

let typing; // the timer of input that is not yet in the address

// applyQuery puts a form's fields into the address.
function applyQuery(form) {
  clearTimeout(typing);
  typing = null;
  if (!form.isConnected || !form.checkValidity()) return;
  const query = new URLSearchParams(location.search);
  for (const name of ["offset", "from", "open"]) query.delete(name);
  for (const field of form.querySelectorAll("[name]")) {
    const unset = !field.value.trim() || (field.type === "checkbox" && !field.checked) || (field.type === "range" && field.value === field.max);
    if (unset) query.delete(field.name);
    else query.set(field.name, field.value.trim());
  }
  go(location.pathname + (query.size ? "?" + query : ""), true);
}

// Signing in.

function askForToken(why) {
  localStorage.removeItem("token");
  $("#view").replaceChildren();
  $("#confirm").close();
  $("#sign-in").hidden = false;
  $("#sign-in [role=alert]").textContent = why;
  $("#sign-in [name=token]").focus();
  document.title = "Sign in · Reins";
}

// A token in the fragment reaches no server's log, and is taken out of the address at once.
function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (/^[!-~]+$/.test(token ?? "")) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  load().then(arrive);
}

// Actions.

// bodyOf joins a form's fixed fields with what was typed. Typed JSON goes in as
// text, because a parsed number would lose digits.
function bodyOf(form) {
  const body = JSON.parse(form.dataset.fields);
  let raw = "";
  for (const field of form.querySelectorAll("[name]")) {
    const value = field.type === "checkbox" ? field.checked : field.value.trim();
    const [name, inner] = field.name.split(".");
    if (value === "") continue;
    if ("json" in field.dataset) {
      try {
        JSON.parse(value);
      } catch {
        throw new Error('The result must be JSON, such as {"id": 7}, or "text" in its quotes.');
      }
      raw += `,"${name}":${value}`;
    } else {
      body[name] = inner ? { ...body[name], [inner]: value } : value;
    }
  }
  return JSON.stringify(body).slice(0, -1) + raw + "}";
}

async function post(form) {
  const button = $("footer button:last-child", form);
  button.disabled = true;
  try {
    const answer = await request("/api/v1/" + form.dataset.post, { method: "POST", body: bodyOf(form) }).catch(() => {
      throw new Error("The server did not answer, so this may or may not have been done. Look before you try again.");
    });
    if (!answer.ok) throw new Error((await answer.json().catch(() => ({}))).error ?? answer.statusText);
    form.closest("dialog")?.close();
    toast(form.dataset.done);
  } catch (problem) {
    $("[role=alert]", form).textContent = problem.message;
  }
  button.disabled = false;
  load();
}

let toasting;

function toast(text) {
  clearTimeout(toasting);
  $("#toast").textContent = text;
  toasting = setTimeout(() => ($("#toast").textContent = ""), 4000);
}

const commands = {
  ask(button) {
    const form = button.nextElementSibling.cloneNode(true);
    form.hidden = false;
    $("footer", form).before(Object.assign(document.createElement("p"), { className: "failed", role: "alert" }));
    $("#confirm").replaceChildren(form);
    $("#confirm").showModal();
    $("[data-do=close]", form).focus({ preventScroll: true }); // so that a held Enter confirms nothing
  },
  close: (button) => button.closest("dialog").close(),
  help: () => $("#help").showModal(),
  theme() {
    const dark = (localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
    localStorage.setItem("theme", (document.documentElement.dataset.theme = dark ? "light" : "dark"));
  },
  signOut() {
    localStorage.removeItem("token");
    load();
  },
};

// The keyboard.

function moveRow(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const here = document.activeElement.closest("article, tr, .entry");
  const at = rows.findIndex((row) => row === document.activeElement || here?.contains(row));
  const row = rows[Math.max(0, Math.min(at + by, rows.length - 1))];
  row?.focus();
  row?.closest("article")?.scrollIntoView({ block: "nearest" });
}

const keys = {
  f: () => go("/"),
  r: () => go("/runs"),
  i: () => go("/inbox"),
  j: () => moveRow(1),
  k: () => moveRow(-1),
  "/": () => go("/runs").then(() => $("[type=search]")?.focus()),
  "?": commands.help,
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]") || !$("main")) return;
  if (event.key === "Escape") {
    $(".menu").open = false;
    return event.target.form && event.target.blur();
  }
  if (event.target.matches("input:not([type=range], [type=checkbox]), textarea, select")) return;
  const target = $(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target && !keys[event.key]) return;
  event.preventDefault();
  if (!target) keys[event.key]();
  else if (target.href) target.click();
  else target.focus();
});

addEventListener("click", (event) => {
  if (!event.target.closest(".menu > summary") && $(".menu")) $(".menu").open = false;
  const button = event.target.closest("[data-do]");
  if (button) return commands[button.dataset.do](button);
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.href, "stay" in link.dataset);
});

addEventListener("submit", (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.dataset.post) return post(form);
  if (form.id !== "sign-in") return applyQuery(form);
  localStorage.setItem("token", form.token.value.trim());
  form.reset();
  load();
});

addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-query]")) return;
  clearTimeout(typing);
  typing = setTimeout(() => applyQuery(target.form), target.type === "range" ? 40 : 250);
});

addEventListener("popstate", start);
document.addEventListener("visibilitychange", () => document.hidden || load());
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
start();
