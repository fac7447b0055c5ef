// Writes table.jsonl from the figures in @pydantic/genai-prices.
// Usage: node generate.mjs VERSION
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const source = "@pydantic/genai-prices";
const version = process.argv[2];
const npm = (...args) => execFileSync("npm", args, { encoding: "utf8" });

const dir = mkdtempSync(join(tmpdir(), "prices-"));
npm("install", "--prefix", dir, "--ignore-scripts", "--no-audit", `${source}@${version}`);
const installed = join(dir, "node_modules", source);
const { waitForUpdate } = await import(pathToFileURL(join(installed, "dist/index.js")));
const providers = await waitForUpdate(); // the bundled figures: no update was asked for
const date = JSON.parse(npm("view", source, "time", "--json"))[version].slice(0, 10);
copyFileSync(join(installed, "LICENSE"), "LICENSE.genai-prices");
rmSync(dir, { recursive: true });

const rateNames = {
  input_mtok: "input", output_mtok: "output", cache_read_mtok: "cache_read", cache_write_mtok: "cache_write",
  cache_write_1h_mtok: "cache_write_1h", input_audio_mtok: "audio_input", output_audio_mtok: "audio_output",
  output_image_mtok: "image_output", web_searches_kcount: "searches", storage_searches_kcount: "file_searches",
  requests_kcount: "requests",
};

const rateAbove = (rate, tokens) =>
  typeof rate === "number" ? rate : (rate.tiers.findLast((t) => t.start <= tokens)?.price ?? rate.base);

const ratesAbove = (prices, tokens) =>
  Object.fromEntries(Object.keys(rateNames).filter((key) => prices[key] != null)
    .map((key) => [rateNames[key], Number(rateAbove(prices[key], tokens).toFixed(9))]));

function price(prices, model) {
  const base = { input: 0, output: 0, ...ratesAbove(prices, -1) };
  const starts = [...new Set(Object.values(prices).flatMap((rate) => rate.tiers?.map((t) => t.start) ?? []))];
  const long = starts.sort((a, b) => a - b).map((above) => ({ above, ...base, ...ratesAbove(prices, above) }));
  const tiers = {};
  for (const variant of model.price_variants ?? []) {
    const ratios = Object.entries(ratesAbove(variant.prices, -1)).filter(([name]) => base[name]).map(([name, rate]) => rate / base[name]);
    if (variant.when.service_tier && ratios.length) tiers[variant.when.service_tier] = Number(Math.max(...ratios).toFixed(4));
  }
  return { ...base, long_context: long.length ? long : undefined, service_tiers: Object.keys(tiers).length ? tiers : undefined };
}

// periods keeps the price in force on the table's date, and those announced for
// later. Of prices that vary with the time of day it keeps the dearest.
function periods(model) {
  const all = Array.isArray(model.prices) ? model.prices : [{ prices: model.prices }];
  const from = (p) => p.constraint?.start_date ?? "";
  const current = all.findLastIndex((p) => !p.constraint?.start_time && from(p) <= date);
  const now = all.slice(Math.max(current, 0)).filter((p) => from(p) <= date).map((p) => price(p.prices, model));
  const dearest = now.reduce((a, b) => (b.output > a.output ? b : a));
  return [dearest, ...all.filter((p) => from(p) > date).map((p) => ({ from: from(p), ...price(p.prices, model) }))];
}

// A rule that matches by prefix would price a new model as an old one. Its text
// becomes a stem, which only a date or version may follow.
function collect(rule, into) {
  (rule.or ?? rule.and ?? []).forEach((inner) => collect(inner, into));
  if (rule.equals) into.names.add(rule.equals.toLowerCase());
  const stem = rule.starts_with ?? rule.contains ?? rule.ends_with;
  if (stem) into.stems.add(stem.toLowerCase().replace(/[-@]$/, ""));
  if (/^\^.*\$$/.test(rule.regex ?? "") && !/\(\?[!=<]|\.[*+]/.test(rule.regex)) into.patterns.add(rule.regex);
  return into;
}

// A model that is billed by the hour, page or character has no price per token, which is not the same as free.
const byTokens = (model) =>
  (Array.isArray(model.prices) ? model.prices.map((p) => p.prices) : [model.prices])
    .every((p) => p.input_mtok != null || (Object.keys(p).length === 0 && /free/.test(model.id)));

const list = (set) => (set.size ? [...set] : undefined);
const lines = [{
  source, version, date,
  providers: providers.map((p) => ({ id: p.id, url: p.api_pattern, also: p.fallback_model_providers, maker: p.model_match ? true : undefined })),
}];
for (const provider of providers) {
  for (const model of provider.models.filter(byTokens)) {
    const { names, stems, patterns } = collect(model.match, { names: new Set(), stems: new Set(), patterns: new Set() });
    lines.push({ provider: provider.id, id: model.id, names: list(names), stems: list(stems), patterns: list(patterns), periods: periods(model) });
  }
}
writeFileSync("table.jsonl", lines.map((line) => JSON.stringify(line) + "\n").join(""));
