
// Reads the visitor's machine from the form, by the rules of `lookup`. answers.rs writes the tables
// that this needs.

const form = byId("machine");
let tableRequest;

// Loads the tables once. They are in a script, since a page that was opened as a file cannot fetch.
function loadTable() {
  tableRequest ??= new Promise((resolve, reject) => {
    const onload = () => resolve(window.lookupTable);
    const onerror = () => {
      tableRequest = undefined;
      reject();
    };
    document.head.append(element("script", { src: "cells/knowngood-answers.js", onload, onerror }));
  });
  return tableRequest;
}

// Calls `use` with the tables once they have loaded.
function withTable(use) {
  loadTable().then(use, () => {
    showReply(say("The answers did not load. They are in the site's folder, under cells/."));
  });
}

function showReply(text, answers = "") {
  byId("reading").textContent = text;
  byId("answers").replaceChildren(answers);
}

const modelWords = (name) => name.toLowerCase().split(/[ -]/).filter((word) => word && word !== "nvidia");

// Whether the words of `part` occur next to each other in `whole`.
function containsWords(whole, part) {
  return part.length > 0 && ` ${whole.join(" ")} `.includes(` ${part.join(" ")} `);
}

// Returns a GPU's compute capability, or "" if it is not known. It mirrors `catalog::parse_gpu`.
function capabilityOf(table, name) {
  const number = name.toLowerCase().match(/^(?:sm_?|compute_)?(?:(\d\d?)\.|([2-9]|1\d))(\d)[af]?$/);
  if (number) return `${Number(number[1] ?? number[2])}.${number[3]}`;

  const words = modelWords(name);
  const named = table.cards.find(([card]) => containsWords(words, card));
  if (named) return named[1];

  // The end of a name is enough if all cards that match it have the same capability.
  const matches = table.cards.filter(([card]) => containsWords(card, words));
  const ending = matches.find(([card]) => containsWords(card.slice(-words.length), words));
  return ending && matches.every(([, capability]) => capability === ending[1]) ? ending[1] : "";
}

// Takes the first pattern that matches, and returns the first group of each match.
function allMatches(text, patterns) {
  const matchesOf = (pattern) => [...text.matchAll(new RegExp(pattern, "gim"))];
  const groups = patterns.map((pattern) => matchesOf(pattern).map((match) => match[1].trim()));
  return groups.find((found) => found.length) ?? [];
}

// Returns a pasted name of a GPU, or "" if too little of it is there.
function wholeModel(table, gpu) {
  // nvidia-smi cuts a long name, perhaps in the middle of a word or before the model.
  if (gpu.endsWith("...")) {
    const start = gpu.slice(0, -3);
    const isCutAfterModel = start.includes("-") && !start.endsWith(" ") && capabilityOf(table, start);
    gpu = isCutAfterModel ? start.replace(/-+$/, "") : start.replace(/ *[^ ]*$/, "");
  }
  return /\d/.test(gpu) || capabilityOf(table, gpu) ? gpu : "";
}

// Returns what the box says of the GPUs, the driver and the OS. It is one card's name, or a paste.
function readBox(table) {
  const text = form.gpu.value.replace(/\x1b\[[\d;]*m|\r/g, "").replaceAll("\u00a0", " ").trim();
  const names = allMatches(text, table.patterns.gpu);
  const [driver] = allMatches(text, table.patterns.driver);
  const isPaste = Boolean(names.length || driver || text.includes("\n"));
  const os = ["windows", "linux"].find((os) => allMatches(text, table.patterns[os]).length);
  const gpus = isPaste ? names.map((name) => wholeModel(table, name)) : [text];
  return { isPaste, gpus: gpus.filter(Boolean), driver, os };
}

// Returns the form's machine, with one card for each capability, or says what is wrong and returns nothing.
function readMachine(table) {
  const { isPaste, gpus } = readBox(table);
  const driver = form.driver.value.trim();
  if (isPaste && !gpus.length && !driver) {
    return showReply(say("That names no GPU or driver. Paste the whole output of nvidia-smi."));
  }
  if (driver && !/^[1-9]\d{2,}(\.\d+)*$/.test(driver)) {
    return showReply(say("Write the driver's own version, such as 550.54, and not the CUDA that it supports."));
  }

  const hasWord = (name, words) => modelWords(name).some((word) => words.includes(word));
  const cards = new Map();
  for (const name of gpus) {
    const capability = capabilityOf(table, name);
    if (hasWord(name, table.jetson.words) || table.jetson.capabilities.includes(capability)) {
      return showReply(say("A Jetson is not covered. It needs the builds that NVIDIA publishes for its JetPack release."));
    }
    if (!capability) return showReply(say("This GPU is not known; give its architecture, such as sm_86."));
    if (!cards.has(capability)) cards.set(capability, name);
  }
  const isArm = gpus.some((name) => hasWord(name, table.arm));
  return { names: [...cards.values()], capabilities: [...cards.keys()], isArm, driver, os: form.os.value };
}

// Whether a driver is not below a step. Numbers that it leaves out are not compared, so a branch
// such as 525 is below none of its releases.
function hasReached(driver, step) {
  const numbers = driver.split(".").map(Number);
  const differences = step.split(".").map((part, index) => (numbers[index] ?? part) - part);
  return (differences.find((difference) => difference !== 0) ?? 0) >= 0;
}

// Shows the `lookup` command for a question that the page has no answer to.
function showLookupCommand(text, machine, words) {
  // Double quotes suit every shell, once what any of them would expand is gone.
  for (const name of machine.names) words.push("--gpu", `"${name.replace(/[^\w .-]/g, "")}"`);
  if (machine.driver) words.push("--driver", machine.driver);
  if (machine.os === "windows") words.push("--os", "windows");
  showReply(text, copyable(`knowngood lookup ${words.join(" ")}`));
}

function copyable(text) {
  const button = element("button", { type: "button" }, say("Copy"));
  button.onclick = () => (button.textContent = copyText(text) ? say("Copied") : say("Copy"));
  button.onblur = () => (button.textContent = say("Copy"));
  return element("div", { class: "copyable" }, button, element("pre", {}, text));
}

// Says where and when an answer was run.
function testedOnText(run) {
  const parts = [run.platform !== "linux" && run.platform, run.gpu ?? say("no GPU")];
  if (run.driver) parts.push(say(`driver ${run.driver}`));
  if (run.driver_mode && run.driver_mode !== "host") parts.push(say(run.driver_mode));
  return [...parts, run.time.slice(0, 10)].filter(Boolean).join(" · ");
}

// Calls `answer` with the tables whenever the form changes. A paste fills the other fields.
function watchForm(answer) {
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    withTable((table) => {
      const box = readBox(table);
      form.gpu.classList.toggle("pasted", form.gpu.value.trim().includes("\n"));
      if (target === form.gpu && box.isPaste) {
        form.driver.value = box.driver ?? "";
        form.os.value = box.os ?? form.os.options[0].value;
      }
      answer(table);
    });
  };
}
