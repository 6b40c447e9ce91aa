import { render } from "preact";
import { type Model, notebookHost } from "./adapter";
import { AuditApp } from "./audit/App";
import type { AuditHost } from "./audit/host";
import { ConceptApp } from "./concepts/App";
import type { ConceptHost } from "./concepts/host";
import { RevelApp } from "./revel/App";
import type { RevelHost } from "./revel/host";
import type { AnyHost } from "./shared/host";
import { offlineHost } from "./shared/offline";
import { Shell } from "./shared/Shell";

function mount(host: AnyHost, element: HTMLElement): () => void {
  // The one place where the protocol is taken on trust.
  const known = host as unknown as AuditHost & ConceptHost & RevelHost;
  const kind: unknown = Reflect.get(host.state, "kind");
  const App = kind === "audit" ? AuditApp : kind === "concepts" ? ConceptApp : RevelApp;
  const app = () => <App host={known} />;
  render(<Shell host={host} app={app} />, element);
  return () => render(null, element);
}

// An exported page carries this same bundle, and its data in place of a kernel.
const snapshot = document.getElementById("icswidget-snapshot");
const page = document.getElementById("icswidget-page");
if (snapshot && page) mount(offlineHost(JSON.parse(snapshot.textContent ?? "")), page);

export default {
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
