import { type ComponentChildren, toChildArray } from "preact";
import { useState } from "preact/hooks";

const SHORT_LIST = 8;

interface Props {
  title: string;
  note?: string;
  children: ComponentChildren;
}

/** A titled list in the details. A long list starts shortened, and an empty one is left out. */
export function Section({ title, note, children }: Props) {
  const items = toChildArray(children);
  const [isWhole, setWhole] = useState(items.length <= SHORT_LIST + 1);
  if (items.length === 0) return null;
  return (
    <section aria-label={title}>
      <h4>
        {title}
        {note && <span>{note}</span>}
      </h4>
      <ul>{isWhole ? items : items.slice(0, SHORT_LIST)}</ul>
      {!isWhole && items.length > SHORT_LIST && (
        <button type="button" class="hv-link" onClick={() => setWhole(true)}>
          Show all {items.length}
        </button>
      )}
    </section>
  );
}
