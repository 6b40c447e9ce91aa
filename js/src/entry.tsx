// What each widget's bundle starts from.
import { type ComponentType, render } from "preact";
import { type Model, notebookHost } from "./adapter";
import type { AnyHost } from "./shared/host";
import { offlineHost } from "./shared/offline";
import { Shell } from "./shared/Shell";

/** The module that anywidget loads. An exported page carries the same bundle, and its data in place of a kernel. */
export function entry<H>(App: ComponentType<{ host: H }>) {
  function mount(host: AnyHost, element: HTMLElement): () => void {
    // The one place where the protocol is taken on trust.
    render(<Shell host={host} app={() => <App host={host as H} />} />, element);
    return () => render(null, element);
  }

  const snapshot = document.getElementById("icswidget-snapshot");
  const page = document.getElementById("icswidget-page");
  if (snapshot && page) mount(offlineHost(JSON.parse(snapshot.textContent ?? "")), page);

  return {
    render({ model, el }: { model: Model; el: HTMLElement }) {
      const { host, disconnect, checkSoon } = notebookHost(model, () => {
        const { top, bottom, height } = (el.firstElementChild ?? el).getBoundingClientRect();
        return height > 0 && bottom > -window.innerHeight && top < 2 * window.innerHeight;
      });
      // Files can change with no cell being run, and not every host tells of its cells.
      el.addEventListener("pointerenter", checkSoon);
      const unmount = mount(host, el);
      return () => {
        unmount();
        disconnect();
      };
    },
  };
}
