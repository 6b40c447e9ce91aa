import { render } from "preact";
import { type Model, notebookHost } from "./adapter";
import { ConceptApp } from "./concepts/App";
import { RevelApp } from "./revel/App";
import type { Host } from "./shared/host";
import { offlineHost } from "./shared/offline";
import { Shell } from "./shared/Shell";

function mount(host: Host, element: HTMLElement): () => void {
  const App = host.state.kind === "concepts" ? ConceptApp : RevelApp;
  render(<Shell host={host} app={App} />, element);
  return () => render(null, element);
}

// An exported page carries this same bundle, and its data in place of a kernel.
const snapshot = document.getElementById("icswidget-snapshot");
const page = document.getElementById("icswidget-page");
if (snapshot && page) mount(offlineHost(JSON.parse(snapshot.textContent ?? "")), page);

export default {
  render({ model, el }: { model: Model; el: HTMLElement }) {
    const [host, disconnect] = notebookHost(model);
    const unmount = mount(host, el);
    return () => {
      unmount();
      disconnect();
    };
  },
};
