import { fixed } from "../shared/format";
import { useAnswer } from "../shared/hooks";
import type { Preview } from "../shared/protocol";
import type { ConceptHost } from "./host";
import type { ConceptItem } from "./protocol";

function Changes({ before, after }: { before: Preview; after: Preview }) {
  const old = new Map(before.row);
  const changes = (after.row ?? []).filter(([column, value]) => old.get(column) !== value);
  if (!changes.length) return <p class="ics-quiet">None of the columns shown above changes.</p>;
  return (
    <ul class="ics-text">
      {changes.map(([column, value]) => (
        <li key={column}>
          {column}: {old.get(column)} → <b>{value}</b>
        </li>
      ))}
    </ul>
  );
}

/** The example as an edit leaves it, with the class's probability there. */
export function AfterEdit({ host, item, concept }: { host: ConceptHost; item: ConceptItem; concept: number }) {
  const { name } = host.state.rows[concept];
  const { value: preview, error } = useAnswer(host, "after", { of: [item.index, concept] });
  const { image, text, row, width = 1, height = 1 } = preview ?? {};
  return (
    <figure class="ics-example ics-after">
      {image && (
        <div class={`ics-picture ${width < 100 ? "ics-coarse" : ""}`} style={{ aspectRatio: `${width} / ${height}` }}>
          <img src={image} alt={`Example ${item.name} without ${name}`} />
        </div>
      )}
      {text !== undefined && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
        <p class="ics-text" tabIndex={0}>
          {text}
        </p>
      )}
      {row && preview && <Changes before={item.preview} after={preview} />}
      <figcaption>
        <span class="ics-headline">
          <b class="ics-name" title={`Without ${name}`}>
            Without {name}
          </b>
          <b>{fixed(item.value - (item.effects[concept].value ?? 0))}</b>
        </span>
        {error && <span class="ics-quiet">{error}</span>}
      </figcaption>
    </figure>
  );
}
