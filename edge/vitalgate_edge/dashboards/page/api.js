// Ask the gateway.

export const wearerAddress = ({ stream, device }, more = {}) => `wearer.html?${new URLSearchParams({ stream, device, ...more })}`;
export const episodeAddress = (episode) => wearerAddress(episode, episode.id ? { episode: episode.id, at: episode.since } : {});

/** The name that goes with this browser's acknowledgements and reviews. */
export const reviewer = () => localStorage.getItem("reviewer")?.replace(/[\s\p{Cc}]+/gu, " ").trim() || null;

/** The gateway's JSON. An error's message is fit to show. */
export async function get(path, query = {}, options = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("the gateway does not answer");
  });
  if (response.status === 401) return lock();
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
  return response.json();
}

export function post(path, body) {
  return get(path, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

export const sendReviews = (reviews) => post("reviews", reviews.map((review) => ({ ...review, by: reviewer() })));

/** Whoever now sits at this screen may not be meant to see what it showed. The reload brings the
 * sign-in page, and the promise never settles, so that nothing more is shown or asked. */
function lock() {
  document.body.replaceChildren();
  document.title = "vitalgate";
  sessionStorage.setItem("locked out", "yes");
  location.reload();
  return new Promise(() => {});
}
