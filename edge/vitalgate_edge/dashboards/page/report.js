// A report's file: the summary that the wearer's page shows, and a strip of the worst of each kind.

import { find, h, show } from "./dom.js";
import { showSignal } from "./signal.js";
import { showSummary } from "./summary.js";
import { moment, useZone } from "./times.js";
import { alarmName, amount, describeEpisode, describeReview, listed, measureOf, titleOf, whose } from "./words.js";

const { stay, stream, limits, zone, report, strips } = JSON.parse(find("#data").textContent);

function caption({ episode, finding, side }) {
  if (episode) {
    const title = `${alarmName(episode, stream)}: the onset of its longest episode`;
    return [title, listed([describeEpisode(episode), describeReview(episode) || "Not reviewed"])];
  }
  const measure = measureOf(finding.measure, stream), value = amount(finding[side], measure);
  const which = { range: `the ${side}est, ${value}`, event: `the longest, at least ${value}`, count: "from the minute with the most" };
  return [`${titleOf(measure)}: ${which[finding.kind]}`, ""];
}

useZone(zone);
document.title = `Report of ${whose(stay)}`;
show("#about",
  h("h1", {}, stream?.has_heart_signal ? "Holter report: " : "Report: ", h("bdi", {}, whose(stay))),
  h("p", {}, `${moment(report.from_s)} to ${moment(report.to_s)}`),
  h("p.method", {}, listed(["A program found all of this, and only what has a verdict was reviewed. It is no diagnosis, and finding nothing does not mean that someone is well.", ...limits], " ")));
showSummary(report, { stay, stream });
find("#strips").append(h("h2", {}, "Strips"), strips.length ? "" : h("p.method", {}, "There is nothing to show a strip of."));
for (const strip of strips) {
  const [title, about] = caption(strip);
  const signal = h("div.signals", { "data-empty": "No signal is stored for this time." });
  find("#strips").append(h("figure.strip", {}, h("h3", {}, title), h("p.method", {}, listed([`From ${moment(strip.from_s)}`, about])), signal));
  showSignal(signal, { ...strip, stream, longestLine_s: 7 });
}
