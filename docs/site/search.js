// To the search, a dash before a word means "without", and two are an error. Here they begin a flag.
document.querySelector(".md-search__input").addEventListener("input", ({ target }) => {
  const words = target.value.replace(/(^|\s)--(?=\w)/g, "$1");
  if (words !== target.value) target.value = words;
});
