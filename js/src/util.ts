// Small helpers that know nothing about HLO.

export type Bytes = Uint8Array<ArrayBuffer>;

/** Returns an element that the document's format guarantees, and throws if it is missing. */
export function at<T>(items: readonly T[], index: number): T {
  const item = items[index];
  if (item === undefined) throw new Error(`The document is damaged: it lacks row ${index}.`);
  return item;
}

function unpacked(bytes: Bytes, type = "text/plain"): Response {
  // In Chromium, a stream from a Response is a little faster than one from a Blob.
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": type } });
}

export function gunzip(bytes: Bytes): Promise<string> {
  return unpacked(bytes).text();
}

export async function gzip(text: string): Promise<Bytes> {
  const stream = new Blob([text]).stream().pipeThrough(new CompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export async function scriptUrl(gzipped: Bytes): Promise<string> {
  return URL.createObjectURL(await unpacked(gzipped, "text/javascript").blob());
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Returns the value under `key`, first making and storing it if there is none. */
export function getOrCreate<K, V>(
  cache: Pick<Map<K, V>, "has" | "get"> & { set(key: K, value: V): unknown },
  key: K,
  make: () => V,
): V {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as V;
}
