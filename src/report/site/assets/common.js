"use strict";
// The part of the script that all pages share: the theme and the clipboard.

const root = document.documentElement;
root.classList.add("has-scripts");

// A browser may refuse storage, above all to a page that was opened as a file.
function loadTheme() {
  try {
    return localStorage.getItem("knowngood-theme");
  } catch {
    return null;
  }
}

function saveTheme(theme) {
  try {
    localStorage.setItem("knowngood-theme", theme);
  } catch {
    // The choice then lasts only as long as the page.
  }
}

root.dataset.theme = new URLSearchParams(location.search).get("theme") ?? loadTheme() ?? "";

// Copies text and returns whether that worked. `navigator.clipboard` would need HTTPS.
function copyText(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}
