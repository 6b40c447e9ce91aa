import { useState } from "preact/hooks";
import { Select } from "../shared/controls";
import { signed, tint } from "../shared/format";
import { Group } from "../shared/Group";
import { useAnswer } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { ConceptHost } from "./host";

export function LayersPanel({ host, open }: { host: ConceptHost; open(layer: string, concept: string): void }) {
  const state = host.state;
  const { value: grid, error, retry } = useAnswer(host, "grid", {});
  const others = state.layers.filter((layer) => layer.cost);
  const [picked, pick] = useState<string>();
  const adding = others.find((layer) => layer.name === picked) ?? others.at(-1);
  const why = frozen(host);
  const largest = Math.max(
    1e-12,
    ...(grid ?? []).flatMap(({ cells }) => cells.map((cell) => Math.abs(cell.value ?? 0))),
  );
  return (
    <div class="ics-layers">
      {!grid && (
        <p class="ics-quiet">
          {error ??
            (retry ? (
              <button type="button" onClick={retry}>
                Compute the grid
              </button>
            ) : (
              "Computing each layer…"
            ))}
        </p>
      )}
      {grid && (
        <Group label="Scores by layer" class="ics-scroll">
          <table class="ics-grid">
            <thead>
              <tr>
                <th scope="col">Concept</th>
                {grid.map(({ layer }) => (
                  <th key={layer} scope="col" title={layer} aria-current={layer === state.layer}>
                    {layer}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {state.rows.map(({ name }, i) => (
                <tr key={name}>
                  <th scope="row" title={name}>
                    {name}
                  </th>
                  {grid.map(({ layer, cells: { [i]: cell } }) => (
                    <td key={layer}>
                      <button
                        type="button"
                        title={`Open ${layer}`}
                        style={{
                          background:
                            cell.verdict === "raises" || cell.verdict === "lowers"
                              ? tint((cell.value ?? 0) / largest, 40)
                              : "none",
                        }}
                        onClick={() => open(layer, name)}
                      >
                        <b>
                          {cell.value === null ? "–" : signed(cell.value)}
                          {cell.survives && " ★"}
                        </b>
                        <small>{cell.words}</small>
                      </button>
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </Group>
      )}
      <p class="ics-quiet">
        These are the ICS over all examples. ★ is still beyond chance once corrected over the whole grid.
      </p>
      {adding && (
        <div class="ics-bar">
          <Select
            label="Add a layer"
            value={adding.name}
            options={others.map(({ name }) => ({ value: name, label: name }))}
            onChange={pick}
            why={why}
          />
          <button
            type="button"
            disabled={!!why}
            title={why ?? undefined}
            onClick={() => act(host, "layer", { name: adding.name })}
          >
            Add (about {adding.cost})
          </button>
        </div>
      )}
    </div>
  );
}
