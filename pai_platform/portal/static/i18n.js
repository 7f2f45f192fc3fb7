// The scripts' strings, from the same catalogues as the pages'. The layout loads `messages`.

export const locale = navigator.languages.find((tag) => isOfThePage(tag)) ?? document.documentElement.lang;

export function _(text, values = {}) {
  return fillIn(globalThis.messages?.[text] ?? text, values);
}

// Chinese has one form for any number.
export function ngettext(one, many, num, values = {}) {
  return fillIn(globalThis.messages?.[one]?.[0] ?? (num === 1 ? one : many), { num, ...values });
}

function fillIn(text, values) {
  return text.replace(/%\((\w+)\)[sd]|%%/g, (_match, name) => (name ? values[name] : "%"));
}

// Someone who reads British English also wants British dates.
function isOfThePage(tag) {
  return /^[a-z]+(-\w+)*$/i.test(tag) && tag.split("-")[0] === document.documentElement.lang.split("-")[0];
}
