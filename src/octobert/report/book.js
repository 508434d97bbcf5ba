// Clicking a figure opens it at its full size, in a dialog that scrolls. Any click closes it again.
document.addEventListener("DOMContentLoaded", () => {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.className = "enlarged";
  dialog.addEventListener("click", () => dialog.close());

  for (const figure of document.querySelectorAll("article img:not(a img)")) {
    const button = document.createElement("button");
    button.className = "enlarge";
    button.title = "Enlarge the figure";
    figure.replaceWith(button);
    button.append(figure);
    button.addEventListener("click", () => {
      dialog.replaceChildren(Object.assign(new Image(), { src: figure.src, alt: figure.alt }));
      dialog.showModal();
    });
  }
});
