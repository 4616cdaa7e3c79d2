// What the page shows is kept in its address, so that a reload or a link brings it back.

export const address = () => new URLSearchParams(location.hash.slice(1));

export function link(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== null && value !== undefined);
  return `#${new URLSearchParams(given)}`;
}

/** Changes some fields, without a new entry in the history. Null or "" takes one out. */
export function remember(changes) {
  const kept = Object.entries(changes).map(([name, value]) => [name, value === "" ? null : value]);
  const wanted = link({ ...Object.fromEntries(address()), ...Object.fromEntries(kept) });
  if (wanted !== (location.hash || "#")) history.replaceState(null, "", wanted);
}
