// What stands between a client and the store: HTTP manners, logins, limits and faults.
import { setTimeout as sleep } from 'node:timers/promises';
import { Login } from './login.mjs';
import { VENDORS } from './vendors.mjs';

const KEPT_REQUESTS = 1000;
const outcome = (status, code) => ({
  status,
  body: { resourceType: 'OperationOutcome', issue: [{ severity: 'error', code }] },
});

export class Proxy {
  latency = 0;
  page_size = 0;
  writes = 'transaction';
  searches = true;
  vendor = null;
  faults = [];
  requests = [];
  login = new Login();

  constructor(store, base) {
    Object.assign(this, { store, base });
  }

  async serve(request, response) {
    const { method, path, headers } = request;
    if (this.requests.push({ method, path, headers }) > 2 * KEPT_REQUESTS) this.requests.splice(0, KEPT_REQUESTS);
    if (this.latency) await sleep(this.latency * 1000);
    const fault = this.#faultFor(request);
    if (fault?.kind === 'status') return send(response, { ...outcome(fault.status, 'transient'), ...fault.reply });
    if (fault?.kind === 'late') response.destroy();
    if (fault?.kind === 'late') await sleep(fault.seconds * 1000);
    const reply = await this.#answer(request);
    if (fault?.kind === 'late') return;
    if (fault?.kind === 'lose') return sleep(fault.seconds * 1000).then(() => response.destroy());
    send(response, reply);
  }

  #faultFor({ method, path }) {
    return this.faults.find((fault) => {
      if (!new RegExp(fault.on).test(`${method} ${path}`) || (fault.seen = (fault.seen ?? 0) + 1) % fault.every) return;
      return fault.times === null || fault.times-- > 0;
    });
  }

  async #answer(request) {
    const { method, path, headers } = request;
    const tokenUrl = `${this.base}/auth/token`;
    if (path === '.well-known/smart-configuration') return { status: 200, body: { token_endpoint: tokenUrl } };
    if (path.startsWith('auth/')) return this.login.grant(request, `${this.base}/${path}`);
    if (!this.login.admits(headers.authorization)) return outcome(401, 'login');
    if (path === 'metadata') return { status: 200, body: this.#capabilities() };
    if (this.#unsupported(request)) return outcome(405, 'not-supported');
    const reply = await (this.#vendor?.answer(request) ?? this.store.answer(request, this.writes !== 'batch'));
    const { resourceType, id, meta, type } = reply.body;
    if (type === 'searchset' && this.page_size) return { ...reply, body: this.#page(reply.body, path) };
    if (method === 'GET' && resourceType === 'Binary' && !/fhir\+json/.test(headers.accept ?? '')) {
      const bytes = Buffer.from(reply.body.data ?? '', 'base64');
      return { ...reply, body: bytes, headers: { 'Content-Type': reply.body.contentType } };
    }
    if (meta?.versionId) reply.headers = { ETag: `W/"${meta.versionId}"` };
    if (reply.status === 201) reply.headers.Location = `${this.base}/${resourceType}/${id}/_history/${meta.versionId}`;
    if (headers.prefer === 'return=minimal' && reply.status < 300) {
      if (resourceType !== 'Bundle') reply.body = '';
      for (const entry of reply.body.entry ?? []) delete entry.resource;
    }
    this.#vendor?.tidy?.(reply);
    return reply;
  }

  get #vendor() {
    return this.vendor ? new VENDORS[this.vendor](this.store, this.base) : null;
  }

  #unsupported({ method, path, headers }) {
    if (method === 'GET') return !this.searches && /^(CommunicationRequest|DocumentReference|Provenance)\?/.test(path);
    if (['transaction', 'batch'].includes(this.writes)) return false;
    const conditional = path === '' || path.includes('?') || headers['if-none-exist'];
    return conditional || (method !== 'POST' && this.writes === 'create-only');
  }

  #page(bundle, path) {
    const url = new URL(`${this.base}/${path}`);
    url.searchParams.set('_offset', Number(url.searchParams.get('_offset')) + this.page_size);
    const link = bundle.entry?.length > this.page_size ? [{ relation: 'next', url: url.href }] : undefined;
    return { ...bundle, link, entry: bundle.entry?.slice(0, this.page_size) };
  }

  #capabilities() {
    const interaction = [{ code: 'create' }, { code: 'read' }, { code: 'search-type' }];
    const offered = this.#vendor?.offered;
    const resource = (offered ?? ['CommunicationRequest', 'DocumentReference', 'Provenance']).map((type) => ({ type, interaction }));
    const rest = { mode: 'server', resource, interaction: this.writes === 'transaction' && !offered ? [{ code: 'transaction' }] : [] };
    return { resourceType: 'CapabilityStatement', status: 'active', fhirVersion: '4.0.1', rest: [rest] };
  }
}

export function send(response, { status, headers, body }) {
  const bytes = typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  response.writeHead(status, {
    'Content-Type': 'application/fhir+json',
    'Content-Length': Buffer.byteLength(bytes),
    ...headers,
  });
  response.end(bytes);
}
