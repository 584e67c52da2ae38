
// The question that opens a site with the catalog. `lookup` has worked out every answer, and this
// picks the one for the form's machine and packages. answers.rs describes the table.

const packageBoxes = [...form.querySelectorAll("[name=packages]")];

// The question is in the address's fragment, which a browser sends to no server.
function questionFragment(machine, packages) {
  const fields = new URLSearchParams(machine.names.map((name) => ["gpu", name]));
  if (machine.driver) fields.set("driver", machine.driver);
  if (machine.os === "windows") fields.set("os", machine.os);
  fields.set("packages", packages.join(" "));
  return `#${fields}`;
}

// Browsers limit how often a page may change its address, so this waits for a pause in the typing.
let addressTimer;
function showAddress(address) {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => panel.open || history.replaceState(null, "", address), 400);
}

function fillFormFromAddress() {
  if (!location.hash.includes("=")) return;
  const fields = new URLSearchParams(location.hash.slice(1));
  const gpus = fields.getAll("gpu");
  form.gpu.value = gpus.length > 1 ? gpus.map((name, index) => `GPU ${index}: ${name} (UUID)`).join("\n") : gpus[0] ?? "";
  form.driver.value = fields.get("driver") ?? "";
  form.os.value = fields.get("os") === "windows" ? "windows" : "linux";
  const packages = (fields.get("packages") ?? "").split(/[ ,]/);
  for (const box of packageBoxes) box.checked = packages.includes(box.value);
  withTable(answerQuestion);
}

function evidenceNodes(catalog, answer) {
  const runs = answer.tested.map((index) => catalog.runs[index]);
  const links = runs.map((run) => {
    const { verdict } = run;
    const link = element("a", { class: `mark ${verdict}`, href: cellPage(run.anchor) }, verdictNodes(verdict));
    return element("p", {}, link, ` ${run.framework} `, element("span", { class: "quiet" }, testedOnText(run)));
  });
  if (answer.evidence !== "declared") return links;
  const mark = element("span", { class: "mark read" }, say("declared by its build or vendor"));
  const text = runs.length ? say("No run here has tested all of it.") : say("No run here has tested it.");
  return [element("p", {}, mark, " ", text), ...links];
}

function answerCard(catalog, answer, packages, address) {
  const sentence = (index) => catalog.sentences[index][languageSuffix ? 1 : 0];
  const paragraphs = (indexes, kind) => indexes.map((index) => element("p", { class: kind }, sentence(index)));
  const card = element("div", { class: answer.is_answer ? "card reply" : "card reply refused" });
  if (!answer.is_answer) {
    card.append(element("h3", {}, say("Nothing is known to suit this machine.")), ...paragraphs(answer.lead, ""));
  }
  if (answer.install !== null) {
    const { pip, uv } = catalog.commands[answer.install];
    card.append(copyable(pip), element("details", {}, element("summary", {}, say("With uv")), copyable(uv)));
    if (answer.is_answer) card.append(...paragraphs(answer.lead, ""));
    card.append(...evidenceNodes(catalog, answer), ...paragraphs(answer.facts, "quiet"));
    card.append(...paragraphs(answer.caveats, "doubt"));
  }

  const share = element("button", { type: "button", name: "share", class: "link" }, say("Copy a link to this answer"));
  share.onclick = () => copyText(address) && (share.textContent = say("Copied"));
  const extension = languageSuffix ? ".zh.html" : ".html";
  const pages = packages.map((name) => {
    return element("a", { href: `packages/${name}${extension}` }, say("All builds of {}", name));
  });
  card.append(element("p", { class: "onward" }, pages, share));
  return card;
}

function answerQuestion(tables) {
  const machine = readMachine(tables);
  if (!machine) return;
  const { capabilities, driver } = machine;
  const packages = packageBoxes.filter((box) => box.checked).map((box) => box.value);
  if (!capabilities.length) return showReply(say("Name your GPU, such as RTX 3060 or sm_86."));
  if (!packages.length) return showReply(say("Choose what you want to install."));
  const address = location.href.split("#")[0] + questionFragment(machine, packages);
  showAddress(address);

  const { catalog } = tables;
  const platform = `${machine.os}-${machine.isArm ? "aarch64" : "x86_64"}`;
  const set = catalog.sets.findIndex((names) => names.join() === packages.join());
  const entry = capabilities.length === 1 && catalog.machines[platform]?.[capabilities[0]]?.[set];
  if (!entry) {
    return showLookupCommand(say("This page has no answer for this combination. This command has:"), machine, packages);
  }
  const [withoutDriver, steps] = entry;
  const index = driver ? steps.findLast(([step]) => hasReached(driver, step))[1] : withoutDriver;
  const reading = [`${machine.names[0]}.`, say("Compute capability {}.", capabilities[0])];
  if (!driver) reading.push(say("No driver is named, so check the one that the answer needs."));
  showReply(reading.join(" "), answerCard(catalog, catalog.answers[index], packages, address));
}

watchForm(answerQuestion);
addEventListener("hashchange", fillFormFromAddress);
fillFormFromAddress();
