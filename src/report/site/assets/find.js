
// "Find mine", on a site without the catalog: shows the combinations that `lookup --from` gives for
// the form's machine. lookup/table.rs describes the table that holds them.

const columnTitle = (key) => say(axisOf(key)?.title ?? key);

function answerRow(answer, anchor, keys) {
  const values = keys.map((key) => {
    return element("td", { "data-axis": columnTitle(key), "data-key": key }, answer.axes[key]);
  });
  const driver = element("td", { "data-axis": say("Oldest driver") }, answer.oldest_driver);

  const link = { class: `mark ${answer.evidence}`, href: cellPage(anchor) };
  const evidence = element(
    "td",
    { class: "answer" },
    element("a", link, verdictNodes(answer.evidence)),
    element("span", { class: "quiet" }, ` ${answer.tested.map(testedOnText).join(" · ")}`),
    answer.caveats.map((caveat) => element("small", { class: "doubt" }, caveat)),
  );
  return element("tr", {}, values, driver, evidence);
}

// Draws the answers at these indexes of the lookup table, with columns in the grid's order.
function answerTable(table, indexes) {
  const keys = [...new Set(indexes.flatMap((index) => Object.keys(table.answers[index].axes)))];
  const order = data.axes.map((axis) => axis.key);
  keys.sort((a, b) => order.indexOf(a) - order.indexOf(b));

  const titles = [...keys.map(columnTitle), say("Oldest driver"), say("Evidence")];
  const headings = titles.map((title) => element("th", { scope: "col" }, title));
  const head = element("thead", {}, element("tr", {}, headings));
  const bodies = indexes.map((index) => {
    const row = answerRow(table.answers[index], table.anchors[index], keys);
    return element("tbody", {}, row);
  });
  return element("div", { class: "scroll card" }, element("table", { class: "ranges" }, head, bodies));
}

watchForm((tables) => {
  const machine = readMachine(tables);
  if (!machine) return;
  const { capabilities, driver, os } = machine;
  if (!capabilities.length && !driver) return showReply("");

  const table = tables.runs;
  const byDriver = table.places[os][capabilities[0] ?? ""];
  if (!byDriver || capabilities.length > 1 || machine.isArm) {
    const words = ["--from", location.protocol === "file:" ? "." : new URL(".", location).href];
    return showLookupCommand(say("This page has no answer for these GPUs. This command has:"), machine, words);
  }
  const step = driver && table.drivers.findLast((step) => hasReached(driver, step));
  const { answers, change } = byDriver[step];

  const sentences = [];
  if (capabilities.length) sentences.push(say("Compute capability {}.", capabilities[0]));
  else sentences.push(say("No GPU is named, so nothing here is checked against one."));
  if (!driver) sentences.push(say("No driver is named."));

  if (answers.length) {
    sentences.push(say("Combinations found: {}.", answers.length));
    showReply(sentences.join(" "), answerTable(table, answers));
  } else {
    sentences.push(say("Nothing is known to work."));
    if (change) sentences.push(change);
    showReply(sentences.join(" "));
  }
});
