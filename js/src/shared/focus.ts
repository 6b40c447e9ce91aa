// Keeps the keyboard's place when the control that has it is removed, hidden or disabled.

function usable(element: HTMLElement): boolean {
  return element.isConnected && !element.matches(":disabled") && !element.closest("[hidden]");
}

/**
 * The focus then goes to what held that control, from where Tab goes on. It is not given to the next button, which a
 * second Enter would press. Returns a function that ends the watch.
 */
export function keepFocus(root: HTMLElement): () => void {
  let path: HTMLElement[] = []; // from the focused control up to the root
  const listening = new AbortController();
  const options = { capture: true, signal: listening.signal };

  function note({ target }: Event) {
    path = [];
    for (let at = target as HTMLElement | null; at && root.contains(at); at = at.parentElement) path.push(at);
  }

  function mend() {
    const lost = [document.body, path[0], null].includes(document.activeElement as HTMLElement | null);
    const holder = path.length && !usable(path[0]) && lost && path.find(usable);
    if (!holder) return;
    if (holder.tabIndex < 0) holder.tabIndex = -1;
    holder.focus({ preventScroll: true });
  }

  document.addEventListener("focusin", note, options);
  document.addEventListener("pointerdown", (event) => !root.contains(event.target as Node) && note(event), options);
  const observer = new MutationObserver(mend);
  observer.observe(root, { subtree: true, childList: true, attributeFilter: ["disabled", "hidden"] });
  return () => {
    listening.abort();
    observer.disconnect();
  };
}
