// Bearer, basic, SMART Backend Services and Microsoft Entra, checked as strictly as their guides allow.
import crypto from 'node:crypto';

export class Login {
  tokens = new Set();
  #used = new Set();

  constructor({ header, smart } = {}) {
    Object.assign(this, { header, smart });
  }

  admits(authorization) {
    if (this.smart) return this.tokens.has(authorization);
    return !this.header || authorization === this.header;
  }

  grant({ body, headers }, tokenUrl) {
    const form = new URLSearchParams(body);
    const { client_id, secret } = this.smart;
    const entra = tokenUrl.endsWith('/oauth2/v2.0/token');
    const scoped = entra
      ? form.get('scope') === `${new URL(tokenUrl).origin}/.default` && form.get('client_id') === client_id
      : form.get('scope');
    const basic = `Basic ${btoa([client_id, secret].map(encodeURIComponent).join(':'))}`;
    const proven = secret
      ? headers.authorization === basic || (entra && form.get('client_secret') === secret)
      : form.get('client_assertion_type') === 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer' &&
        this.#verifies(form.get('client_assertion') ?? '', tokenUrl);
    if (!(form.get('grant_type') === 'client_credentials' && scoped && proven)) return { status: 400, body: { error: 'invalid_client' } };
    const token = crypto.randomUUID();
    this.tokens.add(`Bearer ${token}`);
    return { status: 200, body: { access_token: token, token_type: 'bearer', expires_in: this.smart.seconds } };
  }

  #verifies(assertion, tokenUrl) {
    const [head, payload, signature] = assertion.split('.');
    const [header, claims] = [head, payload].map((part) => JSON.parse(Buffer.from(part, 'base64url')));
    const life = claims.exp - Date.now() / 1000;
    const fresh = claims.jti && !this.#used.has(claims.jti) && life > 0 && life <= 300;
    this.#used.add(claims.jti);
    const [signed, bytes] = [Buffer.from(`${head}.${payload}`), Buffer.from(signature, 'base64url')];
    return (
      fresh &&
      header.typ === 'JWT' &&
      [claims.iss, claims.sub].every((name) => name === this.smart.client_id) &&
      claims.aud === tokenUrl &&
      (this.smart.certificate ? claims.nbf && this.#byCertificate(header, signed, bytes) : this.#byKeySet(header, signed, bytes))
    );
  }

  #byKeySet({ alg, kid }, signed, signature) {
    const jwk = this.smart.jwk_set.keys.find((key) => key.kid === kid && !key.d);
    const key = { key: jwk, format: 'jwk', dsaEncoding: 'ieee-p1363' };
    return jwk && ['RS384', 'ES384'].includes(alg) && crypto.verify('sha384', signed, key, signature);
  }

  #byCertificate(header, signed, signature) {
    const { raw, publicKey } = new crypto.X509Certificate(this.smart.certificate);
    const known = header['x5t#S256'] === crypto.createHash('sha256').update(raw).digest('base64url');
    const key = { key: publicKey, padding: crypto.constants.RSA_PKCS1_PSS_PADDING };
    return known && header.alg === 'PS256' && crypto.verify('sha256', signed, key, signature);
  }
}
