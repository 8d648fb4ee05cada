// The form is made from the model card. Whatever comes from the service or the user is set as text, never as HTML.
"use strict";

const BANDS = {
  rule_out: ["Rule out", "good"],
  standard: ["Standard pathway", "none"],
  fast_track: ["Fast track", "poor"],
  not_scored: ["Not scored", "fair"],
};
const find = (id) => document.getElementById(id);
let card;
let edits = 0; // an answer is shown only while the form still holds the values that it is for

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

async function call(path, body) {
  const model = find("models").selectedIndex > 0 ? `?model=${encodeURIComponent(find("models").value)}` : "";
  const response = await fetch(path + model, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("The service does not answer.")));
  if (response.status === 401) {
    sessionStorage.removeItem("token");
    showSignIn(true);
    throw new Error("That is not the service's token.");
  }
  const content = await response.json();
  if (!response.ok) throw new Error(content.detail);
  return content;
}

function reporting(action) {
  return async (event) => {
    event?.preventDefault();
    find("problem").hidden = true;
    try {
      await action();
    } catch (error) {
      Object.assign(find("problem"), { textContent: error.message, hidden: false }).scrollIntoView();
    }
  };
}

function showSignIn(shown) {
  find("sign-in").hidden = !shown;
  for (const id of ["work", "choice", "banners"]) find(id).hidden = shown;
}

const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const titleOf = (name) => {
  const wanted = card.inputs.find((own) => own.name === name);
  return capital((wanted?.title ?? name).replaceAll("_", " "));
};
const amount = (value) =>
  card.gives_risk ? (value < 0.001 ? "<0.1%" : value > 0.999 ? ">99.9%" : `${(100 * value).toFixed(value < 0.1 ? 2 : 1)}%`)
    : String(Number(value.toPrecision(4)));

function field(wanted) {
  const options = ["", ...wanted.levels].map((level) => make("option", { value: level }, level));
  const control = wanted.type === "category" ? make("select", {}, ...options) : make("input", { spellcheck: false });
  control.name = wanted.name;
  const hint = [wanted.type === "finding" ? "yes, no or a count" : wanted.unit, wanted.description];
  const hints = hint.filter(Boolean).join("; ");
  const held = wanted.held && make("small", { className: "poor" }, wanted.held);
  return make("label", {}, make("span", {}, titleOf(wanted.name), " ", make("small", {}, hints)), held, control);
}

const controls = () => [...find("fields").querySelectorAll("[name]")];

async function showModel(keep) {
  const kept = new Map(keep ? controls().map((control) => [control.name, control.value]) : []);
  card = await call("v1/model");
  if (find("models").selectedIndex === 0) find("models").options[0].text = card.model;
  find("subtitle").textContent = `${card.title}: ${card.about.Gives}`;
  const banners = [
    card.simulated && "This model learnt from simulated data. Do not use it for a real patient.",
    card.about.Caution,
    card.about["Valid for"] && `Valid for: ${card.about["Valid for"]}`,
  ];
  find("banners").replaceChildren(...banners.filter(Boolean).map((text) => make("p", { className: "banner" }, text)));
  const parts = [["Needed", true], ["If known", false]].flatMap(([title, required]) => {
    const own = card.inputs.filter((wanted) => wanted.required === required).map(field);
    return own.length ? [make("h2", {}, title), make("div", { className: "inputs" }, ...own)] : [];
  });
  find("fields").replaceChildren(...parts);
  for (const control of controls()) control.value = kept.get(control.name) ?? "";
  const about = Object.entries({ Model: card.model, ...card.about });
  find("about").replaceChildren(...about.map(([label, text]) => make("tr", {}, make("th", {}, label), make("td", {}, text))));
}

function forget() {
  edits += 1;
  for (const control of controls()) control.removeAttribute("aria-invalid");
  const hint = make("p", { className: "quiet" }, "Fill in the form and press Score.");
  find("result").replaceChildren(make("div", { className: "callout" }, make("h3", {}, "No result yet"), hint));
}

function cutOffs(row) {
  const own = card.cut_offs[row[card.group]] ?? Object.values(card.cut_offs)[0];
  const rulesOut = own.rule_out_below !== null && !own.rule_out_suspended;
  return [
    rulesOut ? `Ruled out below ${amount(own.rule_out_below)}.` : "Nobody is ruled out.",
    own.fast_track_from !== null && `Fast track from ${amount(own.fast_track_from)}.`,
  ].filter(Boolean).join(" ");
}

function why(contributions) {
  const largest = Math.max(...contributions.map((part) => Math.abs(part.effect)));
  const rows = contributions.map(({ input, value, effect }) => {
    const direction = effect > 0 ? "raises" : "lowers";
    const bar = make("div", { className: `bar ${direction}`, title: `${effect > 0 ? "+" : ""}${effect}` });
    bar.style.width = `${(50 * Math.abs(effect)) / largest}%`;
    const unit = card.inputs.find((wanted) => wanted.name === input)?.standard_unit ?? "";
    const shown = value === null ? "not known" : `${value} ${unit}`;
    return make("tr", {}, make("td", {}, titleOf(input), make("small", {}, shown)), make("td", {}, direction), make("td", {}, bar));
  });
  const note = "Each is set against a usual patient. It shows what the model used, not what causes cancer.";
  return [make("h3", {}, "What moved it most"), make("table", { id: "why" }, make("tbody", {}, ...rows)), make("p", { className: "note" }, note)];
}

async function score() {
  forget();
  const asked = edits;
  const row = Object.fromEntries(controls().filter((own) => own.value.trim()).map((own) => [own.name, own.value]));
  const [answer] = (await call("v1/score", { rows: [row] })).results;
  if (answer.model !== card.model && asked === edits) await showModel(true); // another was promoted meanwhile
  if (asked !== edits) return;
  const [band, tone] = BANDS[answer.band];
  const value = answer.risk ?? answer.score ?? null;
  const verdict = make(
    "div", { className: `callout ${tone}` },
    make("h3", { id: "band" }, band),
    value !== null && make("b", { id: "risk" }, amount(value)),
    value !== null && make("p", {}, capital(card.about.Gives), answer.risk_group && ` (${answer.risk_group} risk group)`, "."),
    answer.reason && make("p", { id: "reason" }, answer.reason),
    value !== null && make("p", { className: "note" }, cutOffs(row)),
  );
  const notes = Object.entries(answer.notes).map(([name, note]) => make("p", { className: "note" }, `${titleOf(name)}: ${note}.`));
  const logged = make("p", { className: "note" }, `Model ${answer.model}. Logged as answer ${answer.answer}.`);
  find("result").replaceChildren(verdict, ...(answer.contributions.length ? why(answer.contributions) : []), ...notes, logged);
  for (const control of value === null ? controls() : []) {
    const lacking = !row[control.name] && card.inputs.find((wanted) => wanted.name === control.name).required;
    if (lacking || answer.reason.startsWith(`${control.name}:`)) control.setAttribute("aria-invalid", "true");
  }
  find("result").scrollIntoView({ block: "nearest" });
}

async function chooseModel() {
  find("work").hidden = true;
  await showModel();
  forget();
  showSignIn(false);
}

async function start() {
  if (!sessionStorage.token) return showSignIn(true);
  const { models } = await call("v1/models");
  find("models").replaceChildren(...models.map((name) => make("option", {}, name)));
  await chooseModel();
}

find("sign-in").addEventListener("submit", reporting(() => {
  sessionStorage.token = find("token").value.trim().replace(/[^ -~]/g, "?"); // a header carries only ASCII
  find("token").value = "";
  return start();
}));
find("models").addEventListener("change", reporting(chooseModel));
find("patient").addEventListener("submit", reporting(score));
for (const event of ["input", "reset"]) find("patient").addEventListener(event, forget);
reporting(start)();
