
// A cell's or a package's page: its copy buttons, and the Escape key that closes the index's panel around it.

if (parent !== window) {
  root.classList.add("framed");
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") parent.postMessage("close", "*");
  });
}

for (const block of document.querySelectorAll("pre.copy")) {
  const button = document.getElementById("copy").content.firstElementChild.cloneNode(true);
  button.onclick = () => button.classList.toggle("copied", copyText(block.textContent));
  button.onblur = () => button.classList.remove("copied");

  const wrapper = document.createElement("div");
  wrapper.className = "copyable";
  block.replaceWith(wrapper);
  wrapper.append(button, block);
}
