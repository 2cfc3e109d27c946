// Requests to the station. Addresses are relative to the page's base, which holds the token.

const TIMEOUT_MS = 120_000;

/** Fails with an error whose `status` is the HTTP status, or undefined if nothing answered. */
export async function request(address, body, timeoutMs = TIMEOUT_MS) {
  const options = body && {
    method: 'POST',
    headers: { 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
  };
  const response = await fetch(address, { ...options, signal: AbortSignal.timeout(timeoutMs) });
  if (!response.ok) throw Object.assign(new Error(response.statusText), { status: response.status });
  return response.headers.get('Content-Type').includes('json') ? response.json() : response.arrayBuffer();
}
